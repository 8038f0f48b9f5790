"""Frames to objects, within what is left of each frame's budget."""

import time

import torch

from pointmac_ros.completion.completer import Completer
from pointmac_ros.pipeline.clustering import split
from pointmac_ros.pipeline.frame import Frame, FrameObject
from pointmac_ros.pipeline.settings import Settings

_PUBLISHING_SHARE = 0.05  # of the budget, left for the caller to build and send its messages


class Pipeline:
    """`settings` may be replaced between frames; only the live ones then take effect."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.completer = Completer.load(
            settings.checkpoint or None, settings.device, settings.limits
        )

    def warm_up(self) -> None:
        """Call it on the thread that will process frames: torch keeps a thread pool for each."""
        if self.settings.threads:
            torch.set_num_threads(self.settings.threads)
        self.completer.warm_up()

    def process(self, frame: Frame, arrival: float) -> list[FrameObject]:
        """The budget runs from `arrival`, a reading of `time.monotonic`."""
        settings = self.settings
        clusters = split(frame, settings.ignore_labels)
        spent_ms = 1000 * (time.monotonic() - arrival)
        completions = self.completer.complete(
            clusters.values(),
            steps=None if settings.steps < 0 else settings.steps,
            budget_ms=max(settings.budget_ms * (1 - _PUBLISHING_SHARE) - spent_ms, 0)
            if settings.budget_ms
            else None,
        )
        return list(map(FrameObject, clusters, completions))
