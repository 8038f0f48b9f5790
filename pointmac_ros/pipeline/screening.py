"""Clusters that are no single object, and completions that the sensor contradicts."""

from dataclasses import replace

import numpy as np

from pointmac_ros.completion.admission import Sighting
from pointmac_ros.completion.result import Completion, Status
from pointmac_ros.geometry.arrays import Floats, lengths, unit
from pointmac_ros.geometry.sight import Sight
from pointmac_ros.geometry.thinning import spread_out

_WITNESSES = 1024
_FEWEST = 40  # points; with fewer, any cluster is flat or has gaps
# In metres. The side of a car is as large, but not as flat.
_WALL_LENGTH, _WALL_WIDTH, _WALL_ROUGHNESS = 1.5, 1.0, 0.025
_STEEP = np.sin(np.radians(40))
_LEAST_PART = 0.2  # of the points, on each side of a gap
_LEAST_GAP = 0.12  # of the cluster's width


def is_one_object(scan: Sighting, sight: Sight | None) -> bool:
    """False for walls, and for objects under one label that stand apart."""
    if len(scan.points) < _FEWEST:
        return True
    points = spread_out(scan.points, _WITNESSES)
    if _is_wall(points):
        return False
    if sight is None or scan.up is None:
        return True
    view = unit(points - sight.origin).mean(0)
    across = np.cross(scan.up, view)
    # From the side, a gap up the view may be a car's windows, or lie between a LiDAR's rings.
    axes = [across, np.cross(view, across)] if view @ scan.up < -_STEEP else [across]
    return not (
        _is_room_corner(points, scan.up, across, sight)
        or any(_stand_apart(points, axis, sight) for axis in axes)
    )


def _is_wall(points: Floats) -> bool:
    across = (points - points[0]) @ np.linalg.eigh(np.cov(points.T))[1]
    low, high = np.quantile(across, [0.025, 0.975], axis=0)
    thickness, width, length = high - low
    return bool(thickness < 4 * _WALL_ROUGHNESS and width > _WALL_WIDTH and length > _WALL_LENGTH)


def _is_room_corner(points: Floats, up: Floats, across: Floats, sight: Sight) -> bool:
    """Tall, long, and bent round the sensor. A wardrobe's or a van's corner points at it."""
    bearings = unit(points - sight.origin) @ across
    left, right = points[bearings.argmin()], points[bearings.argmax()]
    away = np.cross(up, right - left)
    if np.ptp(points @ up) < _WALL_WIDTH or lengths(away) < _WALL_LENGTH:
        return False
    behind = (points - left) @ unit(away) * np.sign((left - sight.origin) @ away)
    return bool(np.quantile(behind, 0.1) > 0 and np.median(behind) > 0.3)


def _stand_apart(points: Floats, axis: Floats, sight: Sight) -> bool:
    """Only a gap across the view counts: along it, any hollow object has one."""
    bearings = unit(points - sight.origin) @ axis
    order, skip = bearings.argsort(), int(_LEAST_PART * len(points))
    gaps = np.diff(bearings[order])
    at = skip + gaps[skip:-skip].argmax()
    usual = np.delete(gaps, at)[skip // 2 : -skip // 2].max()
    if gaps[at] <= max(_LEAST_GAP * gaps.sum(), 3 * usual):
        return False
    # Something in front may be hiding the middle of one object.
    left, right = (np.resize(part, 64) for part in (order[at::-1], order[at + 1 :]))
    middle = bearings[order[at]] + gaps[at] / 2
    share = (middle - bearings[left]) / (bearings[right] - bearings[left])
    clearance = sight.clearance(points[left] + share[:, None] * (points[right] - points[left]))
    return bool(np.sum(clearance > 0) > np.sum(clearance < 0))


def carved(result: Completion, sight: Sight) -> Completion:
    """Less the inferred points that the sensor's rays passed through."""
    kept = result.observed | ~sight.passes_through(result.points)
    if result.status is not Status.COMPLETED or kept.all():
        return result
    return replace(
        result,
        points=result.points[kept],
        observed=result.observed[kept],
        normals=result.normals[kept],
        uncertainty=result.uncertainty[kept],
    )
