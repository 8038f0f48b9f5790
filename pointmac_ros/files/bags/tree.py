"""A tree of frames that moves. Like tf2 it interpolates, and never extrapolates."""

import bisect
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation, Slerp

from pointmac_ros.errors import InputError
from pointmac_ros.geometry.poses import Pose
from pointmac_ros.messages.geometry import seconds_of
from pointmac_ros.pipeline.tracking.tracker import JUMP_BACK

_MEMORY = 15.0  # seconds; tf2 keeps 10, and a bag is also read ahead
_MOST_SAMPLES = 30_000  # for a frame: 2 kHz, or stamps that stand still
_STAMP = attrgetter("stamp")


class _Sample(NamedTuple):
    stamp: float
    parent: str
    numbers: tuple[float, ...]
    """A translation and a quaternion."""

    def pose(self) -> Pose:
        return Pose.of(np.array(self.numbers[:3]), np.array(self.numbers[3:]))


class FrameTree:
    def __init__(self) -> None:
        self.names: set[str] = set()
        self._static: dict[str, _Sample] = {}
        self._moving: dict[str, list[_Sample]] = {}

    def add(self, transform: Any, static: bool) -> None:
        """Takes a TransformStamped."""
        child, parent = transform.child_frame_id.lstrip("/"), transform.header.frame_id.lstrip("/")
        shift, turn = transform.transform.translation, transform.transform.rotation
        numbers = shift.x, shift.y, shift.z, turn.x, turn.y, turn.z, turn.w
        if (
            not all(abs(n) < 1e9 for n in numbers)
            or abs(sum(n * n for n in numbers[3:]) - 1) > 0.01
        ):
            raise InputError(f"the transform of {child!r} is not finite, or not a rotation")
        sample = _Sample(seconds_of(transform.header.stamp), parent, numbers)
        self.names.update((child, parent))
        if static:
            self._static[child] = sample
            return
        history = self._moving.setdefault(child, [])
        if history and sample.stamp < history[0].stamp - JUMP_BACK:  # time has started again
            history.clear()
        bisect.insort(history, sample, key=_STAMP)
        expired = bisect.bisect_left(history, history[-1].stamp - _MEMORY, key=_STAMP)
        del history[: max(expired, len(history) - _MOST_SAMPLES)]

    def forget_motion(self) -> None:
        self._moving.clear()

    def between(self, source: str, target: str, stamp: float) -> Pose | None:
        """From `source`'s coordinates to `target`'s. A stamp of 0 asks for the newest."""
        ours, theirs = (self._ancestors(name.lstrip("/"), stamp) for name in (source, target))
        common = next((name for name in ours if name in theirs), None)
        return None if common is None else theirs[common].inverse() @ ours[common]

    def _ancestors(self, name: str, stamp: float) -> dict[str, Pose]:
        """The pose of the frame in itself and in each frame above it, as far as that is known."""
        found = {name: Pose()}
        while (link := self._link(name, stamp)) and link.parent not in found:
            found[link.parent], name = link.pose() @ found[name], link.parent
        return found

    def _link(self, child: str, stamp: float) -> _Sample | None:
        if not (history := self._moving.get(child)):
            return self._static.get(child)
        if not stamp:
            return history[-1]
        if not history[0].stamp <= stamp <= history[-1].stamp:
            return None
        index = bisect.bisect_right(history, stamp, key=_STAMP)
        before = history[index - 1]
        if before.stamp == stamp or (after := history[index]).parent != before.parent:
            return before
        share = (stamp - before.stamp) / (after.stamp - before.stamp)
        both = np.array([before.numbers, after.numbers])
        turn = Slerp([0, 1], Rotation.from_quat(both[:, 3:]))(share).as_quat()
        return _Sample(stamp, before.parent, (*np.dot([1 - share, share], both[:, :3]), *turn))
