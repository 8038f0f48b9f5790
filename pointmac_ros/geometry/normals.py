"""Outward normals for a whole object's points, which files often lack or have inside out."""

import numpy as np

from pointmac_ros.geometry.arrays import Floats, Mask, as_columns, dots, lengths, unit
from pointmac_ros.geometry.neighbours import k_nearest_columns

_NEIGHBOURS, _DIRECTIONS = 10, 32


def even_directions(count: int) -> Floats:
    """A Fibonacci spiral over the sphere."""
    z, turn = 1 - (2 * np.arange(count) + 1) / count, 2.399963 * np.arange(count)
    return np.c_[np.sqrt(1 - z * z) * np.cos(turn), np.sqrt(1 - z * z) * np.sin(turn), z]


def fitted_normals(points: Floats) -> Floats:
    """Of the plane through each point's neighbours, pointing to either side."""
    columns = as_columns(points)
    patches = points[k_nearest_columns(columns, columns, min(_NEIGHBOURS, len(points)))]
    patches -= patches.mean(1, keepdims=True)
    return np.linalg.eigh(patches.swapaxes(1, 2) @ patches)[1][..., 0]


def turned_outward(points: Floats, normals: Floats, spacing: float) -> tuple[Floats, Mask]:
    """The normals, each turned to the side that it is seen from, and which points show at all.

    The points are about the origin, and `spacing` apart.
    """
    votes, shown, cell = np.zeros(len(points)), np.zeros(len(points), bool), 1.6 * spacing
    reach = float(lengths(points).max())
    side = int(2 * reach / cell) + 1
    for view in even_directions(_DIRECTIONS):
        across = unit(np.cross(view, [0.6, 0, 0.8]))
        u, v, height = (dots(points, axis) for axis in (across, np.cross(view, across), view))
        cells = ((u + reach) / cell).astype(int) * side + ((v + reach) / cell).astype(int)
        top, order = np.empty(side * side), height.argsort()
        top[cells[order]] = height[order]  # the highest is written last
        depth = (top[cells] - height) / cell
        votes += dots(normals, view) * np.exp(-3 * depth)
        shown |= depth < 1.5
    return np.where(votes[:, None] < 0, -normals, normals), shown
