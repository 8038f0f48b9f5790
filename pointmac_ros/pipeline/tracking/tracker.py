"""The tracks, and the frame that they are kept in."""

import itertools
from collections.abc import Sequence

from pointmac_ros.geometry.arrays import Floats
from pointmac_ros.geometry.poses import Pose
from pointmac_ros.geometry.thinning import spread_out
from pointmac_ros.pipeline.frame import MOST_OBJECTS, Frame, Source
from pointmac_ros.pipeline.tracking.association import Glimpse, associate, has_swallowed
from pointmac_ros.pipeline.tracking.track import Track

JUMP_BACK = 0.25
"""Seconds by which a stamp must precede the last one to show that time has started again."""
_GLIMPSE_POINTS = 48
_LONGEST_JUMP = 0.6  # seconds; in longer, the sensor may have moved on to a similar object


class Tracker:
    """It works in the fixed frame or, until there is one, in the input's own."""

    def __init__(self) -> None:
        self.pose = Pose()
        """From the newest frame to the tracker's; the last known, while a transform is missing."""
        self.tracks: list[Track] = []
        self._ids, self._name, self._stamp, self._fixed = itertools.count(), "", 0.0, False

    def assign(
        self, frame: Frame, clusters: Sequence[tuple[Floats, Source]], timeout: float
    ) -> list[Track]:
        """A track for each cluster, old or new. Each must then `follow` its cluster's result."""
        elsewhere = frame.name != self._name and not (self._fixed and frame.to_fixed)
        if elsewhere or frame.stamp < self._stamp - JUMP_BACK:
            self.reset()
        self.tracks = [t for t in self.tracks if not t.missed or frame.stamp - t.seen_at <= timeout]
        previous, self.pose = self.pose, frame.to_fixed or self.pose
        samples = [(spread_out(points, _GLIMPSE_POINTS), source) for points, source in clusters]

        def matches_under(pose: Pose) -> dict[int, Track]:
            glimpses = [Glimpse(pose.apply(points), source) for points, source in samples]
            return associate(glimpses, self.tracks, frame.stamp, timeout)

        # If nothing is where it was on the map but things are where they were to the sensor,
        # then the map has jumped. So it has when the first transform comes.
        arrived = frame.to_fixed is not None and not self._fixed
        matches = {} if arrived else matches_under(self.pose)
        recent = arrived or frame.stamp - self._stamp <= _LONGEST_JUMP
        if (
            frame.to_fixed
            and recent
            and not matches
            and ((matches := matches_under(previous)) or arrived)
        ):
            for track in self.tracks:
                track.jump(self.pose @ previous.inverse())
        self._name, self._stamp, self._fixed = frame.name, frame.stamp, self._fixed or arrived
        seen = self._updated(matches, [source for _, source in clusters])
        hidden = self.tracks[len(seen) :]
        for index, track in matches.items():
            track.merged = has_swallowed(self.pose.apply(samples[index][0]), track, hidden)
        return seen

    def reset(self) -> None:
        """Ids go on rising, so that no consumer takes a new object for an old one."""
        self.tracks, self.pose, self._fixed = [], Pose(), False

    def _updated(self, matches: dict[int, Track], sources: list[Source]) -> list[Track]:
        seen = [
            matches.get(n) or Track(1 + next(self._ids) % (2**32 - 1)) for n in range(len(sources))
        ]
        for track, source in zip(seen, sources, strict=True):
            track.source = source
        found = set(seen)
        hidden = [track for track in self.tracks if track not in found]
        for track in hidden:
            track.missed = True
        self.tracks = [*seen, *hidden][:MOST_OBJECTS]  # which drops those hidden longest
        return seen
