"""Clusters that are no single object, and completions that the sensor contradicts."""

from dataclasses import replace

import numpy as np

from pointmac_ros.completion.admission import Sighting
from pointmac_ros.completion.result import Completion, Status
from pointmac_ros.geometry.arrays import Floats, cross, lengths, unit
from pointmac_ros.geometry.clouds import ORIGIN, directions, distances_from, moments, transformed
from pointmac_ros.geometry.ranks import bounds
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
    roomy = 2 * distances_from(points, points[0]).max() > _WALL_LENGTH
    if roomy and _is_wall(points):
        return False
    if sight is None or scan.up is None:
        return True
    rays = -directions(points, sight.origin[None], ORIGIN)
    view = moments(rays)[0]
    across = cross(scan.up, view)
    # From the side, a gap up the view may be a car's windows, or lie between a LiDAR's rings.
    axes = [across, cross(view, across)] if view @ scan.up < -_STEEP else [across]
    return not (
        (roomy and _is_room_corner(points, rays @ across, scan.up, sight))
        or any(_stand_apart(points, rays @ axis, sight) for axis in axes)
    )


def _is_wall(points: Floats) -> bool:
    axes = np.linalg.eigh(moments(points)[1])[1]
    low, high = bounds(transformed(points, axes, before=points[0]), 0.025)
    thickness, width, length = high - low
    return bool(thickness < 4 * _WALL_ROUGHNESS and width > _WALL_WIDTH and length > _WALL_LENGTH)


def _is_room_corner(points: Floats, bearings: Floats, up: Floats, sight: Sight) -> bool:
    """Tall, long, and bent round the sensor. A wardrobe's or a van's corner points at it."""
    left, right = points[bearings.argmin()], points[bearings.argmax()]
    away = cross(up, right - left)
    if np.ptp(points @ up) < _WALL_WIDTH or lengths(away) < _WALL_LENGTH:
        return False
    behind = (points - left) @ unit(away) * np.sign((left - sight.origin) @ away)
    return bool(np.quantile(behind, 0.1) > 0 and np.median(behind) > 0.3)


def _stand_apart(points: Floats, bearings: Floats, sight: Sight) -> bool:
    """Only a gap across the view counts: along it, any hollow object has one."""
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
    if result.status is not Status.COMPLETED:
        return result
    kept = result.observed | ~sight.passes_through(result.points)
    return replace(
        result,
        points=result.points.compress(kept, axis=0),
        observed=result.observed[kept],
        normals=result.normals.compress(kept, axis=0),
        uncertainty=result.uncertainty[kept],
    )
