"""What came of a run: counts, problems and one frame to show, in constant memory."""

import logging
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from pointmac_ros.completion.limits import Limits
from pointmac_ros.completion.result import Status
from pointmac_ros.files.placement import in_options
from pointmac_ros.pipeline.frame import Frame, FrameObject
from pointmac_ros.pipeline.settings import Settings

log = logging.getLogger(__name__)

_MOST_WARNINGS = 20


class Completed(NamedTuple):
    frame: Frame
    objects: Sequence[FrameObject]
    settings: Settings

    @property
    def merit(self) -> tuple[int, int]:
        """As a frame to show: its inferred points, then its objects."""
        return sum(int((~o.completion.observed).sum()) for o in self.objects), len(self.objects)


class Report:
    def __init__(self) -> None:
        self.frames = self.failures = 0
        self.statuses: Counter[Status] = Counter()
        self.limits: set[Limits] = set()
        """Those that the scans were held to, which a guess may set for each."""
        self.richest: Completed | None = None
        self._said: set[str] = set()

    def add(self, completed: Completed) -> None:
        self.frames += 1
        self.statuses.update(item.completion.status for item in completed.objects)
        self.limits.add(completed.settings.limits)
        self._consider(completed)

    def include(self, part: "Report") -> None:
        self.frames, self.failures = self.frames + part.frames, self.failures + part.failures
        self.statuses += part.statuses
        self.limits |= part.limits
        if part.richest:
            self._consider(part.richest)

    def warn(self, text: str) -> None:
        """Each is said once, and only the first few: a bag may repeat a fault in every frame."""
        if text not in self._said and len(self._said) < _MOST_WARNINGS:
            self._said.add(text)
            full = len(self._said) == _MOST_WARNINGS
            log.warning(
                "%s%s", in_options(text), " (further warnings are not shown)" if full else ""
            )

    def _consider(self, completed: Completed) -> None:
        if completed.objects and (not self.richest or completed.merit > self.richest.merit):
            self.richest = completed
