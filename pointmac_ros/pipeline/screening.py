"""Clusters that are no single object."""

import numpy as np

from pointmac_ros.completion.cluster import Cluster
from pointmac_ros.geometry.arrays import Floats, cross, lengths, unit
from pointmac_ros.geometry.clouds import (
    ORIGIN,
    directions,
    distances_from,
    moments,
    span,
    transformed,
)
from pointmac_ros.geometry.free_space import FreeSpaceMap
from pointmac_ros.geometry.planes import dominant_plane, heights
from pointmac_ros.geometry.ranks import bounds
from pointmac_ros.geometry.sampling import subsample

_SAMPLES = 1024
_FEWEST = 40  # points; with fewer, any cluster is flat or has gaps
# In metres. The side of a car is as large, but not as flat.
_WALL_LENGTH, _WALL_WIDTH, _WALL_ROUGHNESS = 1.5, 1.0, 0.025
_OFF_PLANES = 0.08  # of the points
_LEAST_BACKDROP_ANGLE = 0.2  # RMS radius over range
_STEEP = np.sin(np.radians(40))
_LEAST_PART = 0.2  # of the points, on each side of a gap
_LEAST_GAP = 0.12  # of the cluster's width


def is_one_object(cluster: Cluster) -> bool:
    """False for walls, for a table with its wall, and for objects that stand apart."""
    if len(cluster.points) < _FEWEST:
        return True
    points, free_space, up = subsample(cluster.points, _SAMPLES), cluster.free_space, cluster.up
    large = 2 * distances_from(points, points[0]).max() > _WALL_LENGTH
    if large and (_is_wall(points) or _is_backdrop(points, cluster)):
        return False
    if free_space is None or up is None:
        return True
    rays = -directions(points, free_space.origin[None], ORIGIN)
    view = moments(rays)[0]
    across = cross(up, view)
    # From the side, a gap up the view may be a car's windows, or lie between a LiDAR's rings.
    axes = [across, cross(view, across)] if view @ up < -_STEEP else [across]
    return not (
        (large and _is_room_corner(points, rays @ across, up, free_space))
        or any(_stand_apart(points, rays @ axis, free_space) for axis in axes)
    )


def _is_backdrop(points: Floats, cluster: Cluster) -> bool:
    """Two or three planes that open towards the sensor and fill much of its view.

    A sofa opens towards it too, but is not made of planes alone.
    """
    if cluster.sensor_origin is None:
        return False
    sensor, rest = cluster.viewpoints[0], points
    planes: list[Floats] = []
    if span(points) < _LEAST_BACKDROP_ANGLE * lengths(points.mean(0) - sensor):
        return False
    while len(planes) < 3 and len(rest) > _OFF_PLANES * len(points):
        if (found := dominant_plane(rest, None)) is None:
            return False
        planes.append(found[0] * np.sign(heights(sensor, found[0])))
        rest = rest[np.abs(heights(rest, found[0])) > min(found[1], _WALL_ROUGHNESS)]
    in_front = all(
        np.mean(heights(points, plane) > -2 * _WALL_ROUGHNESS) > 0.97 for plane in planes
    )
    return len(planes) > 1 and len(rest) <= _OFF_PLANES * len(points) and in_front


def _is_wall(points: Floats) -> bool:
    axes = np.linalg.eigh(moments(points)[1])[1]
    low, high = bounds(transformed(points, axes, before=points[0]), 0.025)
    thickness, width, length = high - low
    return bool(thickness < 4 * _WALL_ROUGHNESS and width > _WALL_WIDTH and length > _WALL_LENGTH)


def _is_room_corner(points: Floats, bearings: Floats, up: Floats, free_space: FreeSpaceMap) -> bool:
    """Tall, long, and bent round the sensor. A wardrobe's or a van's corner points at it."""
    left, right = points[bearings.argmin()], points[bearings.argmax()]
    away = cross(up, right - left)
    if np.ptp(points @ up) < _WALL_WIDTH or lengths(away) < _WALL_LENGTH:
        return False
    behind = (points - left) @ unit(away) * np.sign((left - free_space.origin) @ away)
    return bool(np.quantile(behind, 0.1) > 0 and np.median(behind) > 0.3)


def _stand_apart(points: Floats, bearings: Floats, free_space: FreeSpaceMap) -> bool:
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
    clearance = free_space.clearance(points[left] + share[:, None] * (points[right] - points[left]))
    return bool(np.sum(clearance > 0) > np.sum(clearance < 0))
