"""One object, from frame to frame."""

from dataclasses import replace

import numpy as np

from pointmac_ros.completion.cluster import AdaptationState
from pointmac_ros.completion.result import Completion, Status
from pointmac_ros.geometry.arrays import Floats, lengths
from pointmac_ros.geometry.boxes import Box
from pointmac_ros.geometry.poses import Pose
from pointmac_ros.geometry.thinning import spread_out
from pointmac_ros.pipeline.frame import Source, Velocity
from pointmac_ros.pipeline.tracking.album import Album, Gathered
from pointmac_ros.pipeline.tracking.motion import Motion
from pointmac_ros.pipeline.tracking.steadiness import steadied

_OUTLINE_POINTS = 192
_SMALLEST = 0.03  # metres; a size of zero would leave no room for any doubt
_MOST_CARRIED_STEPS = 3  # as many as it was meta-trained for; without a limit they would pile up


class Track:
    """All that it holds is in the tracker's frame."""

    box: Box
    outline: Floats
    """A few points of its whole surface."""

    def __init__(self, id: int) -> None:
        self.id, self.source, self.seen_at, self.missed = id, Source(), 0.0, False
        self.merged = False
        """Whether its newest cluster holds another object too, and so says nothing about it."""
        self._axes: Floats | None = None
        self.album: Album | None = None
        self.state: AdaptationState | None = None
        self._carried_steps, self._completed = 0, False
        self._motion: Motion | None = None

    @property
    def size(self) -> float:
        return max(float(lengths(self.box.size)), _SMALLEST)

    def foreseen(self, seconds: float) -> tuple[Floats, float]:
        """How far it will have moved so much later, and the doubt in that."""
        if self._motion is None:
            return np.zeros(3), self.size * seconds
        return self._motion.velocity.linear * seconds, self._motion.doubt(seconds)

    def follow(
        self, result: Completion, pose: Pose, stamp: float, upright: bool, located: bool
    ) -> tuple[Completion, Velocity | None]:
        """Take in this frame's answer. Returns it with a steady box, and the velocity in its frame.

        Unless `located`, the pose is only a guess, and says nothing about motion.
        """
        self.missed = False
        if self.merged:
            return result, None
        completed = result.status is Status.COMPLETED
        if self._axes is not None:
            result = replace(result, box=steadied(result, pose.rotation.T @ self._axes, upright))
        seconds, self.seen_at = max(stamp - self.seen_at, 0), stamp
        self.box = result.box.moved(pose)
        if completed or self._axes is None:  # half an object has axes of its own
            self._axes = self.box.rotation
        self.outline = pose.apply(spread_out(result.points, _OUTLINE_POINTS))
        # A box that gains or loses its hidden side moves, though the object does not.
        comparable, self._completed = completed == self._completed, completed
        if self._motion is None or not (comparable and located):
            self._motion = Motion(self.box.center, self.size) if located else None
            return result, None
        self._motion.observe(self.box.center, self.size, seconds)
        linear, variance = self._motion.velocity
        return result, Velocity(linear @ pose.rotation, variance)

    def remember(self, gathered: Gathered, result: Completion, most_views: int) -> None:
        if gathered.restarted:
            self.forget()
        if result.status is not Status.COMPLETED:
            return
        if self.album is None or self.album.lacks(gathered):
            self.album = Album.of(gathered, result, most_views)
        if self._carried_steps < _MOST_CARRIED_STEPS:
            self.state, self._carried_steps = result.state, self._carried_steps + result.steps

    def forget(self) -> None:
        self.album, self.state, self._carried_steps = None, None, 0

    def jump(self, correction: Pose) -> None:
        self.box, self.outline = self.box.moved(correction), correction.apply(self.outline)
        self._axes, self._motion = self.box.rotation, None
        self.forget()
