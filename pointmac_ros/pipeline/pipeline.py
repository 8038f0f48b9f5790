"""Frames to objects, within what is left of each frame's budget."""

import time
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from typing import NamedTuple

import numpy as np
import torch

from pointmac_ros.completion.admission import Sighting
from pointmac_ros.completion.cluster import Cluster
from pointmac_ros.completion.completer import Completer
from pointmac_ros.completion.crew import map_together
from pointmac_ros.completion.restoration import as_measured
from pointmac_ros.completion.result import Completion, Status
from pointmac_ros.geometry.components import connected
from pointmac_ros.geometry.planes import dominant_plane
from pointmac_ros.geometry.ranks import bounds
from pointmac_ros.geometry.sight import Sight
from pointmac_ros.geometry.thinning import spread_out
from pointmac_ros.pipeline.clustering import split, valid_points
from pointmac_ros.pipeline.frame import Frame, FrameObject, Source
from pointmac_ros.pipeline.screening import carved, is_one_object
from pointmac_ros.pipeline.settings import Settings
from pointmac_ros.pipeline.tracking.album import Gathered, gather
from pointmac_ros.pipeline.tracking.track import Track
from pointmac_ros.pipeline.tracking.tracker import Tracker
from pointmac_ros.pipeline.workspace import in_workspace, is_wanted

_SPARE_SHARE = 0.02  # of the budget, for what no stage accounts for
_GATHERING_SHARE = 0.5  # of the budget; an object that comes later is completed from one view
_BATCH = 16  # objects between reports of progress

Progress = Callable[[Iterable[Completion], int], Iterable[Completion]]
"""Passes so many results through, and may show how many it has seen."""


class Outcome(NamedTuple):
    objects: list[FrameObject]
    sight: Sight | None
    """None if it is not known where the sensor was."""


@dataclass
class _Candidate:
    id: int
    source: Source
    scan: Sighting
    completable: bool
    track: Track | None = None
    gathered: Gathered | None = None

    def cluster(self, priority: int) -> Cluster:
        scan, state = self.scan, None
        if self.track and self.gathered and not self.gathered.restarted:
            scan, state = self.gathered.scan, self.track.state
        return Cluster(scan.points, scan.origins, scan.up, scan.plane, state, priority)


class Pipeline:
    """`settings` may be replaced between frames; only the live ones then take effect."""

    def __init__(self, settings: Settings, progress: Progress | None = None) -> None:
        """`progress` applies while there is no budget."""
        self.settings, self._progress = settings, progress
        self.completer = Completer.load(
            settings.checkpoint or None, settings.device, settings.limits
        )
        self.tracker = Tracker()
        self._waited: dict[int, int] = {}
        """By id, for how many frames in a row there has been no time for an object."""
        self._closing_effort = 1.0

    def warm_up(self) -> None:
        """Call it on the thread that will process frames: torch keeps a thread pool for each."""
        if self.settings.threads:
            torch.set_num_threads(self.settings.threads)
        self.completer.warm_up()
        corners, origin = np.eye(3), np.zeros(3)
        Sight(corners, origin).clearance(corners)
        connected(corners, 1.0)
        dominant_plane(corners.repeat(10, axis=0), None)

    def process(self, frame: Frame, arrival: float, streamed: bool = True) -> Outcome:
        """The budget runs from `arrival`, a reading of `time.monotonic`.

        Among `streamed` frames, the objects that have waited longest are served first.
        """
        settings, budget = self.settings, self.settings.budget_ms / 1000 or np.inf
        (candidates, sight), costs = self._candidates(frame), self.completer.costs
        effort = self._closing_effort = 1 + sum(1 + len(c.scan.points) / 20_000 for c in candidates)
        closing = costs.of("close", effort) + costs.of("send", effort)
        try:
            if settings.tracking:
                self._track(frame, candidates, sight, arrival + _GATHERING_SHARE * budget)
            until = arrival + (1 - _SPARE_SHARE) * budget - closing
            results = self._complete(candidates, until, self._waited if streamed else {})
            with costs.measuring("close", effort):
                pairs = zip(candidates, results, strict=True)
                return Outcome([self._close(frame, *pair, sight) for pair in pairs], sight)
        except Exception:
            if settings.tracking:
                self.tracker.reset()  # its tracks are half updated
            raise

    def sending(self) -> AbstractContextManager[None]:
        """Send the last outcome within it, and later frames will leave time for that."""
        return self.completer.costs.measuring("send", self._closing_effort)

    def _candidates(self, frame: Frame) -> tuple[list[_Candidate], Sight | None]:
        settings, (points, labels) = self.settings, valid_points(frame)
        if frame.sources:  # what is not wanted is background, and may be the table
            wanted = {
                n: source for n, source in frame.sources.items() if is_wanted(source, settings)
            }
            frame = replace(frame, sources=wanted)
        frame = replace(frame, points=points, labels=labels)
        clusters = split(frame, settings.ignore_labels, settings.support_clearance)
        sensor = frame.sensor_origin
        # If the frame's origin lies within one object, it is not where the sensor is for any.
        outside = all(cluster.sensor_origin is not None for cluster in clusters.values())
        if sensor is None and frame.origin_may_be_sensor and outside:
            sensor = np.zeros(3)
        sight = None if sensor is None else Sight(points, sensor)
        candidates = []
        for label, cluster in clusters.items():
            scan, source = Sighting.of(cluster), frame.source_of(label)
            middle = bounds(spread_out(scan.points, 63), 0.49).mean(0, keepdims=True)
            if in_workspace(middle, frame, settings)[0]:
                id = (label or 0) % 2**32
                candidates.append(_Candidate(id, source, scan, is_one_object(scan, sight)))
        return candidates, sight

    def _track(
        self, frame: Frame, candidates: list[_Candidate], sight: Sight | None, until: float
    ) -> None:
        settings = self.settings
        clusters = [(candidate.scan.points, candidate.source) for candidate in candidates]
        tracks = self.tracker.assign(frame, clusters, settings.track_timeout)
        for candidate, track in zip(candidates, tracks, strict=True):
            candidate.id, candidate.track = track.id, track
        if not (settings.max_views and (to_fixed := frame.to_fixed) and sight):
            return

        def gather_views(index: int) -> None:
            candidate, album = candidates[index], tracks[index].album
            worthwhile = candidate.completable and len(candidate.scan.points) >= settings.min_points
            if worthwhile and time.monotonic() < until:
                candidate.gathered = gather(candidate.scan, to_fixed, sight, album)

        map_together(gather_views, range(len(candidates)))

    def _complete(
        self, candidates: list[_Candidate], until: float, waited: dict[int, int]
    ) -> list[Completion]:
        """Brings `waited` up to date."""
        passed = {
            index: as_measured(candidate.scan, Status.POOR_FIT, 0, None)
            for index, candidate in enumerate(candidates)
            if not candidate.completable
        }
        clusters = [c.cluster(waited.get(c.id, 0)) for c in candidates if c.completable]
        completions = iter(self._completions(clusters, until))
        results = [passed.get(index) or next(completions) for index in range(len(candidates))]
        late = {
            candidate.id: waited.get(candidate.id, 0) + 1
            for candidate, result in zip(candidates, results, strict=True)
            if result.status is Status.OUT_OF_TIME
        }
        waited.clear()
        waited.update(late)
        return results

    def _completions(self, clusters: list[Cluster], until: float) -> list[Completion]:
        settings, self.completer.limits = self.settings, self.settings.limits
        complete = partial(
            self.completer.complete, steps=None if settings.steps < 0 else settings.steps
        )
        if until < np.inf:
            return complete(clusters, budget_ms=max(1000 * (until - time.monotonic()), 0))
        if self._progress is None:
            return complete(clusters)
        batches = (clusters[start : start + _BATCH] for start in range(0, len(clusters), _BATCH))
        return list(self._progress(chain.from_iterable(map(complete, batches)), len(clusters)))

    def _close(
        self, frame: Frame, candidate: _Candidate, result: Completion, sight: Sight | None
    ) -> FrameObject:
        settings, track, gathered = self.settings, candidate.track, candidate.gathered
        if sight and settings.respect_free_space:
            result = carved(result, sight)
        velocity = None
        if track:
            located = frame.to_fixed is not None or not settings.fixed_frame
            upright = candidate.scan.up is not None
            result, velocity = track.follow(
                result, self.tracker.pose, frame.stamp, upright, located
            )
            if gathered and not track.merged:
                track.remember(gathered, result, settings.max_views)
        views = 1 + len(gathered.earlier) if gathered else 1
        return FrameObject(
            candidate.id, candidate.source, result, candidate.scan.plane, velocity, views
        )
