"""Rounded blocks and cans on a table, as a camera at the origin sees them."""

import numpy as np

from pointmac_ros.completion.cluster import Cluster
from pointmac_ros.geometry.arrays import Floats, dots, lengths, unit
from pointmac_ros.pipeline.frame import Frame

USUAL_POINTS = 10_000  # a VGA camera has so many of a can at arm's length
_UP = np.array([0.0, 0.0, 1.0])
_TABLE = 0.5  # metres below the camera
_SPACING, _NOISE = 0.25, 0.0007


def scene(objects: int = 8, points: int = USUAL_POINTS, seed: int = 0) -> list[Cluster]:
    """They stand on an arc, so that none hides another."""
    rng, reach = np.random.default_rng(seed), max(0.8, objects * _SPACING / 6)
    bearings = (np.arange(objects) - (objects - 1) / 2) * _SPACING / reach
    places = reach * np.c_[np.cos(bearings), np.sin(bearings)]
    table = np.append(_UP, _TABLE)
    return [Cluster(_scan(place, points, rng), np.zeros(3), _UP, table) for place in places]


def as_frame(clusters: list[Cluster], stamp: float = 0.0) -> Frame:
    counts = [len(cluster.points) for cluster in clusters]
    points = np.concatenate([cluster.points for cluster in clusters])
    labels = np.repeat(np.arange(len(counts)) + 1, counts)
    return Frame(points, labels, up=_UP, stamp=stamp)


def _scan(place: Floats, count: int, rng: np.random.Generator) -> Floats:
    """The visible side of a superquadric."""
    radii, power = rng.uniform([0.03, 0.03, 0.04], [0.07, 0.07, 0.11]), rng.choice([2, 10])
    centre, rays = np.append(place, radii[2] - _TABLE), rng.normal(size=(4 * count + 64, 3))
    across = (np.abs(rays[:, :2]) ** power).sum(1) ** (1 / power)
    shell = rays / ((across**10 + rays[:, 2] ** 10) ** 0.1)[:, None]
    # On a convex shape, a point is seen if its normal faces the camera.
    normals = shell ** np.array([power - 1, power - 1, 9]) / radii
    normals[:, :2] *= lengths(shell[:, :2])[:, None] ** (10 - power)
    points = centre + shell * radii
    seen = points[np.argsort(dots(unit(normals), unit(points)) > -0.1, kind="stable")[:count]]
    return seen + rng.normal(0, _NOISE, seen.shape)
