"""A frame's path. The node, bags, files and Python all come through `Pipeline.complete`."""

import math
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from dataclasses import fields, replace
from itertools import chain
from typing import Any

import numpy as np
import torch

from pointmac_ros.completion.cluster import Cluster
from pointmac_ros.completion.completer import Completer, computing
from pointmac_ros.completion.postprocess import as_measured
from pointmac_ros.completion.result import Completion, Status
from pointmac_ros.errors import InputError
from pointmac_ros.parts.library import Library
from pointmac_ros.parts.part import KnownPart
from pointmac_ros.pipeline.carving import OverlapRemover, carved_together
from pointmac_ros.pipeline.clusters import find_objects
from pointmac_ros.pipeline.frame import Frame, FrameObject
from pointmac_ros.pipeline.plausibility import warn_of_doubts
from pointmac_ros.pipeline.recogniser import Recogniser
from pointmac_ros.pipeline.references import ReferenceFinder
from pointmac_ros.pipeline.screening import is_one_object
from pointmac_ros.pipeline.segmentation.raw import segment
from pointmac_ros.pipeline.settings import Settings, unknown_parameter
from pointmac_ros.pipeline.tracking.track import shape_of
from pointmac_ros.pipeline.tracking.tracker import Tracker

_SPARE = 0.02  # of the budget, for what no stage accounts for
_LEAST_COMPLETING = 0.8  # of a frame's other work, granted once objects have waited in vain
# Shares of the time that is left.
_COMPLETING = 0.93  # carving the results and keeping them take the rest
_IMPROVING = 0.75  # fusing their views comes first, too
_BATCH = 16  # objects between reports of progress

Progress = Callable[[Iterable[Completion], int], Iterable[Completion]]
"""Passes so many results through, and may show how many it has seen."""


class Pipeline:
    """Frames in, whole objects out. Make one with `load`, and call it from one thread at a time."""

    def __init__(
        self,
        settings: Settings,
        progress: Progress | None = None,
        completer: Completer | None = None,
        recogniser: Recogniser | None = None,
    ) -> None:
        """`progress` applies while there is no budget."""
        self.settings, self.tracker, self._progress = settings, Tracker(), progress
        self.completer = completer or Completer.load(
            settings.checkpoint or None, settings.device, settings.limits
        )
        self.recogniser = recogniser or (Recogniser.load(settings) if settings.parts else None)
        self._waited: dict[int, int] = {}
        """By id, for how many frames in a row there has been no time for an object."""
        self._closing_work = 1.0
        self._references, self._overlaps = ReferenceFinder(), OverlapRemover()

    @classmethod
    def load(cls, **parameters: Any) -> "Pipeline":
        """It takes the node's parameters, but has no budget unless `budget_ms` is given.

        Raises:
            InputError: A parameter is unknown or wrong, or the checkpoint or device is unusable.
        """
        if unknown := parameters.keys() - {setting.name for setting in fields(Settings)}:
            raise InputError(unknown_parameter(min(unknown)))
        given: dict[str, Any] = {"budget_ms": 0, "threads": 0}
        given |= {name: value for name, value in parameters.items() if value is not None}
        pipeline = cls(Settings(**given))
        if pipeline.settings.budget_ms:
            pipeline.warm_up()
        return pipeline

    def complete(
        self, frame: Frame, *, arrival: float | None = None, settings: Settings | None = None
    ) -> list[FrameObject]:
        """The frame's objects, each with its id and completion.

        Args:
            arrival: The reading of `time.monotonic` from which the budget runs. None: now.
            settings: For this frame alone, in place of the pipeline's. Only live ones take effect.

        Raises:
            InputError: The frame has too many objects, or has no labels and shows no table.
        """
        start, settings = (
            time.monotonic() if arrival is None else arrival,
            settings or self.settings,
        )
        with self._working_on(frame, settings):
            warn_of_doubts(frame, settings)
            if frame.labels is None:
                frame = segment(frame, settings)
            objects = find_objects(frame, settings)

            if settings.tracking:
                objects = self.tracker.assign(frame, objects, settings)
                self.tracker.check_shapes(objects)
            deadline = self._deadline(objects, start, settings)

            self._complete_new(objects, deadline, settings)
            self._improve_kept(objects, deadline, settings)
            if self.recogniser:
                self.recogniser.recognise(objects, deadline, self.tracker.now, settings)
            self._adapt_to_lookalikes(objects, deadline, settings)
            self._remove_overlaps(objects, deadline, settings)

            with self.completer.costs.measuring("track", self._closing_work):
                self.tracker.answer(objects)
        return objects

    def twin(self) -> "Pipeline":
        """For work on one other thread, with the same network and no tracks."""
        completer = Completer(self.completer.network, self.completer.device, self.settings.limits)
        completer.most_threads = 1
        recogniser = self.recogniser and Recogniser(self.recogniser.library)
        twin = Pipeline(self.settings, None, completer, recogniser)
        twin._references = self._references.twin()
        return twin

    def with_all_views(self, objects: Iterable[FrameObject]) -> list[FrameObject]:
        """Copies of the newest frame's objects, whose clusters hold all that was seen of them."""
        now = self.tracker.now
        return [
            replace(item, cluster=item.track.evidence(item, now, fuse=False)[0], track=None)
            if item.track
            else item
            for item in objects
        ]

    def complete_again(
        self, objects: Iterable[FrameObject], settings: Settings
    ) -> list[FrameObject]:
        """Copies of another pipeline's objects, completed from their clusters as asked here."""
        copies = [replace(item) for item in objects]
        with computing():
            deadline = self._deadline(copies, time.monotonic(), settings)
            self._complete_new(copies, deadline, settings)
            if self.recogniser:
                self.recogniser.recognise(copies, deadline, self.tracker.now, settings)
            self._adapt_to_lookalikes(copies, deadline, settings)
            self._remove_overlaps(copies, deadline, settings)
        return copies

    def warm_up(self) -> None:
        """Load the kernels and learn what each stage costs, so that no frame is late."""
        with _threads(self.settings.threads):
            trial = Pipeline(Settings(budget_ms=0, steps=0, threads=0), None, self.completer)
            for frame in _sample_frames():
                for item in trial.complete(frame):
                    if self.recogniser and not trial.recogniser:
                        trial.recogniser = Recogniser(
                            Library([KnownPart.of("", item.completion.points)])
                        )
            if self.completer.network.config.reads_reference:
                self._references.warm_up(item)
            self.completer.limits = self.settings.limits  # a GPU's graphs are recorded for these
            self.completer.warm_up()  # last, since it forgets the times that included loading

    def publishing(self) -> AbstractContextManager[None]:
        """Send the last frame's objects within it, and later frames will leave time for that."""
        return self.completer.costs.measuring("publish", self._closing_work)

    def steps_for(self, settings: Settings, has_reference: bool = True) -> int:
        return self.completer.steps_for(has_reference) if settings.steps < 0 else settings.steps

    def close(self) -> None:
        """Finish writing the parts that were learned, and forget all tracks."""
        if self.recogniser:
            self.recogniser.library.flush()
        self.tracker.reset()

    def __enter__(self) -> "Pipeline":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @contextmanager
    def _working_on(self, frame: Frame, settings: Settings) -> Iterator[None]:
        if not isinstance(frame, Frame):
            raise InputError("complete takes a Frame, as from Frame.from_depth or Frame.from_cloud")
        try:
            with _threads(settings.threads), computing():
                yield
        except InputError:
            raise
        except BaseException:
            self.tracker.reset()  # its tracks are half updated
            raise

    def _deadline(self, objects: list[FrameObject], start: float, settings: Settings) -> float:
        """When completing must end, so that the answer goes out within the budget."""
        costs, budget = self.completer.costs, settings.budget_ms / 1000 or math.inf
        work = self._closing_work = 1.0 + len(objects)
        deadline = (
            start + (1 - _SPARE) * budget - costs.of("track", work) - costs.of("publish", work)
        )
        if max(self._waited.values(), default=0) < 2:
            return deadline
        # A crowd that overruns the budget by itself gets cheap only once its shapes are kept.
        now, passing = time.monotonic(), costs.of("pass", 1.25 * len(self._waited))
        one = 1.3 * self.completer.seconds_for(1, 0)
        granted = min(max(_LEAST_COMPLETING * (now - start + passing), one), budget)
        return max(deadline, now + granted + passing) if granted >= one / 2 else deadline

    def _complete_new(
        self, objects: list[FrameObject], deadline: float, settings: Settings
    ) -> None:
        """The objects without a shape. Those that have waited longest go first."""
        new, now = [item for item in objects if not shape_of(item)], self.tracker.now
        too_late = time.monotonic() >= deadline  # then all go out as measured anyway
        clusters = {
            item: item.cluster.replace(priority=self._waited.get(item.id, 0))
            for item in new
            if too_late or is_one_object(item.cluster)
        }
        results = self._completions(clusters, objects, deadline, settings)
        for item in new:
            result = results.get(item) or as_measured(item.cluster, Status.POOR_FIT)
            if item.track:
                steps = self.steps_for(settings, has_reference=False)
                item.track.adopt(item, result, [], steps, now)
            else:
                item.completion = result
        late = (item.id for item in new if item.completion.status is Status.OUT_OF_TIME)
        self._waited = {id: self._waited.get(id, 0) + 1 for id in late}

    def _improve_kept(
        self, objects: list[FrameObject], deadline: float, settings: Settings
    ) -> None:
        """As time allows, complete kept shapes again from all that their tracks have seen."""
        due = [(item, item.track) for item in objects if item.track and item.track.need]
        due.sort(key=lambda pair: (-pair[1].need, pair[1].completed_at))
        steps = self.steps_for(settings, any(track.reference is not None for _, track in due))
        left = _IMPROVING * (deadline - time.monotonic())
        while due and self.completer.seconds_for(len(due), steps if len(due) > 1 else 0) > left:
            due.pop()
        evidence = {item: track.evidence(item, self.tracker.now) for item, track in due}
        clusters = {item: cluster for item, (cluster, _) in evidence.items()}
        results = self._completions(clusters, objects, deadline, settings)
        for item, track in due:
            _, views = evidence[item]
            steps = self.steps_for(settings, track.reference is not None)
            track.adopt(item, results[item], views, steps, self.tracker.now)

    def _adapt_to_lookalikes(
        self, objects: list[FrameObject], deadline: float, settings: Settings
    ) -> None:
        """As time allows, complete again each object that a surer one of the frame looks like."""
        completer, steps, now = self.completer, self.steps_for(settings), self.tracker.now
        if not (steps and completer.network.config.reads_reference):
            return

        def latest_start(count: int) -> float:
            return deadline - completer.seconds_for(count, steps) / _IMPROVING

        # A track keeps its reference, so its steps can wait for later frames.
        found = self._references.find(
            objects, lambda count: deadline if settings.tracking else latest_start(count), now
        )
        while settings.tracking and found and latest_start(len(found)) < time.monotonic():
            found.popitem()
        evidence = {
            item: item.track.evidence(item, now, fuse=not item.is_answered)
            if item.track
            else (item.cluster.replace(reference=reference), [])
            for item, reference in found.items()
        }
        clusters = {item: cluster for item, (cluster, _) in evidence.items()}
        results = self._completions(clusters, objects, deadline, settings)
        for item, (_, views) in evidence.items():
            if item.track:
                item.track.adopt(item, results[item], views, steps, now)
            elif results[item].status is Status.COMPLETED:
                item.completion = results[item]

    def _remove_overlaps(
        self, objects: list[FrameObject], deadline: float, settings: Settings
    ) -> None:
        if settings.respect_free_space:
            self._overlaps.remove(objects, deadline, self.tracker.now)

    def _completions(
        self,
        due: Mapping[FrameObject, Cluster],
        objects: list[FrameObject],
        deadline: float,
        settings: Settings,
    ) -> dict[FrameObject, Completion]:
        """`due` has some of the frame's `objects`, and what to complete each from."""
        if not (clusters := list(due.values())):
            return {}
        completer, steps = self.completer, None if settings.steps < 0 else settings.steps
        completer.limits = settings.limits
        if deadline < math.inf:
            left_ms = max(1000 * _COMPLETING * (deadline - time.monotonic()), 0)
            shapes = completer.complete(clusters, steps, left_ms)
        elif self._progress:
            batches = (clusters[at : at + _BATCH] for at in range(0, len(clusters), _BATCH))
            lazily = chain.from_iterable(completer.complete(batch, steps) for batch in batches)
            shapes = list(self._progress(lazily, len(clusters)))
        else:
            shapes = completer.complete(clusters, steps)
        results = dict(zip(due, shapes, strict=True))
        if not settings.respect_free_space:
            return results
        return carved_together(results, objects, self.tracker.now)


def untracked_pipeline(completer: Completer, steps: int = -1) -> Pipeline:
    """For scoring and timing: each frame stands alone, and has no budget."""
    settings = Settings(tracking=False, budget_ms=0, threads=0, steps=steps)
    return Pipeline(settings, completer=completer)


@contextmanager
def _threads(count: int) -> Iterator[None]:
    """Torch's limit is ours. It is put back, since the caller may be using torch too."""
    before = torch.get_num_threads()
    if count in (0, before):
        yield
        return
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)


def _sample_frames() -> Iterator[Frame]:
    """A dome on a table, as images and as a cloud, which between them run every kernel."""
    v, u = np.mgrid[-24:24, -32:32] / 80
    depth = 0.6 - np.sqrt(np.maximum(0.0064 - 0.3 * (u * u + v * v), 0))
    K = [[80, 0, 32], [0, 80, 24], [0, 0, 1]]
    for stamp in range(5):
        frame = Frame.from_depth(depth, K, depth < 0.6, up=[0, 0, -1], stamp=stamp / 10)
        yield frame
    for stamp in (1, 2):
        yield Frame.from_cloud(frame.points, up=frame.up, stamp=stamp)
