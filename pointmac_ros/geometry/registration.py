"""Fitting a new scan to a known surface, when odometry has already brought it close."""

from typing import NamedTuple

import numpy as np

from pointmac_ros.geometry.arrays import Floats, lengths, unit
from pointmac_ros.geometry.poses import Pose
from pointmac_ros.geometry.slabs import nearest_rows

_ROUNDS = 15
_TURN = np.radians(1.5)  # the error expected of odometry
_EDGE_ON = -0.35
_INDEPENDENT = 100  # so many points' worth of evidence, since neighbours err together


class Target(NamedTuple):
    """Points (M, 3), their outward normals, and how far off (M,) each may be."""

    points: Floats
    normals: Floats
    uncertainty: Floats


def register(
    points: Floats, sensor: Floats, target: Target, doubt: float, start: Pose
) -> tuple[Pose, Floats]:
    """The pose that takes `points` onto the target, and by how many uncertainties each misses.

    This is point-to-plane ICP. Along any direction that the surface leaves free, the pose stays
    that of `start`, which is expected to be about `doubt` metres off.
    """
    centre = target.points.mean(0)
    # A scan lies on the side that faces its sensor, and ends at the faces that are seen edge on.
    facing = (unit(start.apply(sensor) - target.points) * target.normals).sum(1) > _EDGE_ON
    places, normals, spread = (part[facing] for part in target) if facing.any() else target
    places, begun = places - centre, start.apply(points) - centre
    prior, motion = np.diag(np.repeat([doubt, _TURN], 3) ** -2.0), np.zeros(6)
    for turn in range(_ROUNDS):
        moved = _pose(motion).apply(begun)
        closest = nearest_rows(moved, places)
        offsets, normal = moved - places[closest], normals[closest]
        heights = (offsets * normal).sum(1)
        scale = spread[closest] + doubt * 0.7**turn
        # A point far from the target shows a part that it lacks, and says nothing about the pose.
        trust = (1 + (lengths(offsets) / (2 * scale)) ** 2) ** -2
        weights = _INDEPENDENT / len(points) * trust / (scale**2 + heights**2)
        slopes = np.c_[normal, np.cross(moved, normal)]
        motion -= np.linalg.solve(
            slopes.T * weights @ slopes + prior, slopes.T @ (weights * heights) + prior @ motion
        )
    centring = Pose(translation=centre)
    pose = centring @ _pose(motion) @ centring.inverse() @ start
    return pose, lengths(offsets) / spread[closest]


def _pose(motion: Floats) -> Pose:
    return Pose.of(motion[:3], np.append(motion[3:] / 2, 1))
