"""Tight oriented boxes."""

from dataclasses import dataclass
from functools import partial
from itertools import product

import numpy as np

from pointmac_ros.geometry.arrays import Floats, Mask, cross, packed, unit
from pointmac_ros.geometry.clouds import moments, transformed
from pointmac_ros.geometry.compiling import loose_kernel
from pointmac_ros.geometry.object_frame import ObjectFrame
from pointmac_ros.geometry.poses import Pose
from pointmac_ros.geometry.ranks import trimmed_range
from pointmac_ros.geometry.sampling import subsample

FRINGE = 0.007  # of the inferred points, which may lie beyond each face
STRAYS = 0.03  # of all points, on each side, which have no say in the heading
SAMPLES = 1024
PADDING = 0.01  # in object sizes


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

    The outermost inferred points are the least certain, and would make every box too large.
    """
    low, high = _sides(transformed(points, rotation, before=points[0]), packed(observed, bool))
    return Box(points[0] + rotation @ (low + high) / 2, rotation, high - low)


def lengthwise(box: Box) -> Box:
    """The same box, with its first axis no shorter than its second."""
    if box.size[0] >= box.size[1]:
        return box
    return Box(box.center, box.rotation[:, [1, 0, 2]] * [1, -1, 1], box.size[[1, 0, 2]])


def tight_axes(points: Floats, frame: ObjectFrame, upright: bool) -> Floats:
    """The axes of a small box round points (N > 0). An `upright` one keeps the frame's z axis."""
    local = frame.to_local(subsample(points, SAMPLES))
    if upright:
        return frame.rotation @ _turn_tight(local, np.eye(3), STRAYS)
    starts = (np.linalg.eigh(local.T @ local)[1], np.eye(3))
    axes = min((_tumble(local, start) for start in starts), key=partial(_bulk, local))
    # A box turned half round is as tight, so the frame decides which way its axes point.
    first, second = (axis * np.sign(axis[np.abs(axis).argmax()]) for axis in axes.T[:2])
    return frame.rotation @ np.array([first, second, cross(first, second)]).T


def rough_box(points: Floats, up: Floats | None) -> Box:
    """A box round all points (N > 0), for when time is short: a few of them choose its axes."""
    centre, covariance = moments(few := subsample(points, 128))
    third = np.linalg.eigh(covariance)[1][:, 2] if up is None else up
    first = unit(cross(third, np.eye(3)[np.abs(third).argmin()]))
    axes = np.array([first, cross(third, first), third]).T
    local = transformed(few, axes / (2 * abs(covariance.trace()) ** 0.5 + 1e-9), before=centre)
    return lengthwise(
        box_along(axes @ _turn_tight(local, np.eye(3)), points, np.ones(len(points), bool))
    )


def _tumble(points: Floats, axes: Floats) -> Floats:
    """Tighten about each axis in turn, twice over."""
    for _ in range(6):
        axes = _turn_tight(points, axes[:, [2, 0, 1]])
    return axes


def _turn_tight(points: Floats, axes: Floats, strays: float = 0.0) -> Floats:
    """Turn axes about their third to the smallest footprint, with its longer side first."""
    yaw = _tightest_yaw(packed(axes[:, :2].T @ points.T), int(strays * len(points)))
    first = axes[:, :2] @ [np.cos(yaw), np.sin(yaw)]
    return np.array([first, cross(axes[:, 2], first), axes[:, 2]]).T


def _bulk(points: Floats, axes: Floats) -> float:
    """Volume, padded so that flat clouds still compare."""
    return float((np.ptp(axes.T @ points.T, axis=1) + PADDING).prod())


@loose_kernel
def _tightest_yaw(flat: Floats, skip: int) -> float:
    """Of points (2, N), searched coarse to fine."""
    along, yaw, longer_side = np.empty(flat.shape[1]), 0.0, 0.0
    for spread in (np.radians(45), np.radians(3.5)):
        middle, smallest = yaw, np.inf
        for trial in range(-7, 8):
            turn = middle + spread * trial / 7.5
            length = _breadth(along, flat, turn, skip)
            width = _breadth(along, flat, turn + np.pi / 2, skip)
            area = (length + PADDING) * (width + PADDING)
            if area < smallest:
                smallest, yaw, longer_side = area, turn, np.pi / 2 * (width > length)
    return yaw + longer_side


@loose_kernel
def _breadth(along: Floats, flat: Floats, yaw: float, skip: int) -> float:
    cos, sin = np.cos(yaw), np.sin(yaw)
    for i in range(len(along)):
        along[i] = cos * flat[0, i] + sin * flat[1, i]
    low, high = trimmed_range(along, skip)
    return high - low


@loose_kernel
def _sides(along: Floats, observed: Mask) -> Floats:
    sides, values = np.empty((2, 3)), np.empty(len(along))
    for axis in range(3):
        measured, inferred = 0, len(along)  # they fill `values` from its two ends
        for i in range(len(along)):
            inferred -= not observed[i]
            values[measured if observed[i] else inferred] = along[i, axis]
            measured += observed[i]
        low, high = trimmed_range(values[:measured], np.int64(0))
        lower, higher = trimmed_range(values[measured:], round(FRINGE * (len(along) - measured)))
        sides[0, axis], sides[1, axis] = min(low, lower), max(high, higher)
    return sides
