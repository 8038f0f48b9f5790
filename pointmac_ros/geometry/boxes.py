"""Tight oriented boxes."""

from dataclasses import dataclass
from itertools import product

import numpy as np

from pointmac_ros.geometry.arrays import Floats, Mask
from pointmac_ros.geometry.frames import ObjectFrame
from pointmac_ros.geometry.poses import Pose
from pointmac_ros.geometry.thinning import spread_out

_FRINGE = 0.015  # of the inferred points, which may lie beyond each face
_STRAYS = 0.03  # of all points, on each side, which have no say in the heading


@dataclass(frozen=True)
class Box:
    center: Floats
    """(3,)"""
    rotation: Floats
    """(3, 3), right-handed, axes as columns. The third is up when that is known."""
    size: Floats
    """(3,): full lengths along those axes. Unless tracked, the first is not under the second."""

    def corners(self) -> Floats:
        """(8, 3). Corners that share an edge have indices that differ in one bit."""
        signs = np.array(list(product([-0.5, 0.5], repeat=3)))
        return self.center + (signs * self.size) @ self.rotation.T

    def contains(self, points: Floats, margin: float = 0.0) -> Mask:
        beyond = np.abs((points - self.center) @ self.rotation) - self.size / 2
        return beyond.max(1) <= margin

    def moved(self, pose: Pose) -> "Box":
        return Box(pose.apply(self.center), pose.rotation @ self.rotation, self.size)


def box_along(rotation: Floats, points: Floats, observed: Mask) -> Box:
    """With the given axes, round every measured point and all but a fringe of the inferred ones.

    The outermost inferred points are the network's hedges, and would make every box too large.
    """
    along = (points - points[0]) @ rotation
    held = along[observed]
    if not observed.all():
        held = np.vstack([held, np.quantile(along[~observed], [_FRINGE, 1 - _FRINGE], axis=0)])
    low, high = held.min(0), held.max(0)
    return Box(points[0] + rotation @ (low + high) / 2, rotation, high - low)


def lengthwise(box: Box) -> Box:
    """The same box, with its first axis no shorter than its second."""
    if box.size[0] >= box.size[1]:
        return box
    return Box(box.center, box.rotation[:, [1, 0, 2]] * [1, -1, 1], box.size[[1, 0, 2]])


def fit_box(points: Floats, frame: ObjectFrame, upright: bool) -> Box:
    """A small box round all points (N > 0). An `upright` one keeps the frame's z axis."""
    local = np.ascontiguousarray(frame.to_local(points).T)
    if upright:
        axes = _turn_tight(local[:, :: len(points) // 2048 + 1], np.eye(3), _STRAYS)
    else:
        starts = (np.linalg.eigh(local @ local.T)[1], np.eye(3))
        axes = min((_tumble(local, s) for s in starts), key=lambda a: _bulk(local, a))
    return _enclose(local, axes, frame)


def rough_box(points: Floats, up: Floats | None) -> Box:
    """A box round all points (N > 0), for when time is short: a few of them choose its axes."""
    frame = ObjectFrame.fit(spread_out(points, 256), up, None)
    local = frame.to_local(points)
    axes = _turn_tight(np.ascontiguousarray(spread_out(local, 256).T), np.eye(3))
    return lengthwise(_enclose(local.T, axes, frame))


def _enclose(columns: Floats, axes: Floats, frame: ObjectFrame) -> Box:
    along = axes.T @ columns
    low, high = along.min(1), along.max(1)
    centre = frame.to_world(axes @ (low + high) / 2)
    return Box(centre, frame.rotation @ axes, (high - low) * frame.size)


def _tumble(columns: Floats, axes: Floats) -> Floats:
    """Tighten about each axis in turn, twice over."""
    for _ in range(6):
        axes = _turn_tight(columns, np.roll(axes, 1, axis=1))
    return axes


def _turn_tight(columns: Floats, axes: Floats, strays: float = 0.0) -> Floats:
    """Turn axes about their third to the smallest footprint of points (3, N), coarse to fine."""
    flat, yaw, skip = axes[:, :2].T @ columns, 0.0, int(strays * columns.shape[1])
    for spread in (45, 3.5):
        yaws = yaw + np.radians(np.linspace(-spread, spread, 15, endpoint=False) + spread / 15)
        both = np.r_[yaws, yaws + np.pi / 2]
        along = np.c_[np.cos(both), np.sin(both)] @ flat
        if skip:
            along = np.sort(along)[:, [skip, -1 - skip]]
        sides = np.ptp(along, axis=1).reshape(2, -1)
        best = (sides + 0.01).prod(0).argmin()
        yaw = yaws[best]
    yaw += np.pi / 2 * (sides[1, best] > sides[0, best])
    first = axes[:, :2] @ [np.cos(yaw), np.sin(yaw)]
    return np.stack([first, np.cross(axes[:, 2], first), axes[:, 2]], axis=1)


def _bulk(columns: Floats, axes: Floats) -> float:
    """Volume, padded so that flat clouds still compare."""
    return float((np.ptp(axes.T @ columns, axis=1) + 0.01).prod())
