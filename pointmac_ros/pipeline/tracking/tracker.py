"""The tracks, and the frame that they are kept in."""

import itertools
import time
from collections.abc import Iterable, Iterator

import numpy as np

from pointmac_ros.geometry.arrays import lengths
from pointmac_ros.geometry.free_space import FreeSpaceMap
from pointmac_ros.geometry.poses import Pose
from pointmac_ros.geometry.sampling import subsample
from pointmac_ros.pipeline.frame import MOST_OBJECTS, Frame, FrameObject, jumped_back
from pointmac_ros.pipeline.settings import Settings
from pointmac_ros.pipeline.tracking.association import ClusterSample, associate, owners_in
from pointmac_ros.pipeline.tracking.track import Moment, Track

_SAMPLE_POINTS = 48
_STEADY = 1e-4  # metres or radians: the noise of an arm's encoders
_LONGEST_JUMP = 0.6  # seconds; in longer, the sensor may have moved on to a similar object
_CONFIRMED_FRAMES = 3  # after which a track's place is known well enough to be found empty


class Tracker:
    """It works in the fixed frame or, until there is one, in the input's own."""

    def __init__(self) -> None:
        self.tracks: list[Track] = []
        self.now = Moment(Pose(), 0.0, False, Settings())
        """The newest frame's. While a transform is missing, the last known pose stands in."""
        self._ids, self._name, self._fixed = itertools.count(), "", False
        self._free_space: FreeSpaceMap | None = None

    def assign(
        self, frame: Frame, objects: list[FrameObject], settings: Settings
    ) -> list[FrameObject]:
        """Give each object a track, old or new. A cluster that holds several is split."""
        stamp = time.monotonic() if frame.stamp is None else frame.stamp
        elsewhere = frame.name != self._name and not (self._fixed and frame.to_fixed)
        if elsewhere or jumped_back(self.now.stamp, stamp):
            self.reset()
        timeout = settings.track_timeout
        self.tracks = [t for t in self.tracks if not t.missed or stamp - t.seen_at <= timeout]
        before, earlier_space = self.now, self._free_space
        located = frame.to_fixed is not None or not (self._fixed or settings.fixed_frame)
        pose = frame.to_fixed or before.pose
        steady = not self.tracks or np.abs(pose.matrix - before.pose.matrix).max() < _STEADY
        self.now = Moment(pose, stamp, located, settings, bool(steady))
        self._free_space = objects[0].cluster.free_space if objects else frame.free_space
        matches = self._match(frame, objects, before, earlier_space)
        self._name, self._fixed = frame.name, self._fixed or frame.to_fixed is not None

        found = set(matches.values())
        hidden = [t for t in self.tracks if t not in found and not self._has_left(t)]
        objects = [
            part
            for index, item in enumerate(objects)
            if index in matches or not self._is_fragment(item, matches.values())
            for part in self._split(item, matches.get(index), hidden)
        ]
        for track in hidden:
            track.missed = True
        seen = [item.track for item in objects if item.track]
        self.tracks = [*seen, *hidden][:MOST_OBJECTS]  # which drops those hidden longest
        return objects

    def check_shapes(self, objects: list[FrameObject]) -> None:
        """Each track moves its shape onto its object, or drops it."""
        for item in objects:
            if item.track:
                item.track.check(item, self.now)

    def answer(self, objects: list[FrameObject]) -> None:
        """Give objects their kept shapes and their velocities."""
        for item in objects:
            if item.track:
                item.track.answer(item, self.now)
                item.track.update(item, self.now)

    def reset(self) -> None:
        """Ids go on rising, so that no consumer takes a new object for an old one."""
        self.tracks, self._fixed, self._free_space = [], False, None
        self.now = self.now._replace(pose=Pose())

    def _match(
        self, frame: Frame, objects: list[FrameObject], before: Moment, earlier: FreeSpaceMap | None
    ) -> dict[int, Track]:
        now, points = self.now, [subsample(o.cluster.points, _SAMPLE_POINTS) for o in objects]

        def under(pose: Pose) -> dict[int, Track]:
            samples = [
                ClusterSample(pose.apply(p), o.source) for p, o in zip(points, objects, strict=True)
            ]

            def is_uncovered(index: int, track: Track) -> bool:
                """An object that has moved takes up space that was free. One behind it does not."""
                if earlier is None or pose is not now.pose or not self._has_left(track):
                    return False
                clearance = earlier.clearance(before.pose.inverse().apply(samples[index].points))
                return bool(np.mean(clearance <= 0) > 0.9)

            return associate(
                samples, self.tracks, now.stamp, now.settings.track_timeout, is_uncovered
            )

        # If nothing is where it was on the map but things are where they were to the sensor,
        # then the map has jumped. So it has when the first transform comes.
        arrived = frame.to_fixed is not None and not self._fixed
        matches = {} if arrived else under(now.pose)
        recent = arrived or now.stamp - before.stamp <= _LONGEST_JUMP
        moved = not np.array_equal(now.pose.matrix, before.pose.matrix)
        if (
            (moved or arrived)
            and recent
            and not matches
            and ((matches := under(before.pose)) or arrived)
        ):
            for track in self.tracks:
                track.jump(now.pose @ before.pose.inverse())
        return matches

    def _is_fragment(self, item: FrameObject, tracks: Iterable[Track]) -> bool:
        """If so, that track's shape covers it, and it must not become a second copy of that."""
        points = subsample(item.cluster.points, _SAMPLE_POINTS)
        return any(track.claims(points, self.now) for track in tracks)

    def _has_left(self, track: Track) -> bool:
        space, judged = self._free_space, self.now.is_located and track.frames >= _CONFIRMED_FRAMES
        return space is not None and judged and track.has_left(space, self.now)

    def _split(
        self, item: FrameObject, track: Track | None, hidden: list[Track]
    ) -> Iterator[FrameObject]:
        """The object, or one for each track in its cluster. Those leave `hidden`."""
        now, cluster = self.now, item.cluster
        if track and (others := self._near(track, hidden)):
            tracks = [track, *others]
            if (owners := owners_in(now.pose.apply(cluster.points), tracks, now.stamp)) is not None:
                hidden.append(track)
                for owner in np.unique(owners).tolist():
                    hidden.remove(own := tracks[owner])
                    yield FrameObject(own.source, cluster.where(owners == owner), own.id, track=own)
                return
        item.track = track = track or Track(1 + next(self._ids) % (2**32 - 1))
        item.id, track.source, track.apart_at = track.id, item.source, now.stamp
        yield item

    def _near(self, track: Track, hidden: list[Track]) -> list[Track]:
        """Those that may have joined its cluster. What stays joined for long is one object."""
        return [
            other
            for other in hidden
            if min(track.frames, other.frames) > 1
            and self.now.stamp - other.apart_at <= self.now.settings.track_timeout
            and lengths(
                other.centre + other.predicted(self.now.stamp - other.seen_at)[0] - track.centre
            )
            < track.size + other.size
        ]
