"""Single passes over clouds (N, 3).

NumPy is slow along so short a last axis, and its BLAS would start threads beyond our limit.
"""

import numpy as np

from pointmac_ros.geometry.arrays import Floats, Mask, packed
from pointmac_ros.geometry.compiling import Whole, kernel, loose_kernel

ORIGIN = np.zeros(3)


def transformed(
    points: Floats, matrix: Floats, before: Floats = ORIGIN, after: Floats = ORIGIN
) -> Floats:
    """`(points - before) @ matrix + after`, for a cloud or for one point (3,)."""
    moved = _transformed(packed(points).ravel(), packed(matrix), packed(before), packed(after))
    return moved.reshape(np.shape(points))


def moments(points: Floats) -> tuple[Floats, Floats]:
    """The mean (3,) and the covariance (3, 3)."""
    return _moments(packed(points))


def span(points: Floats) -> float:
    """The RMS distance of points from their mean."""
    return float(np.sqrt(moments(points)[1].trace()))


def directions(points: Floats, targets: Floats, otherwise: Floats) -> Floats:
    """Unit vectors to one target (1, 3) or to each point's own; `otherwise` where they coincide."""
    return _directions(packed(points), packed(targets), packed(otherwise))


def within_reach(points: Floats, nearest: float, farthest: float) -> Mask:
    """Whether each point's largest coordinate lies between those. NaN does not."""
    return _within_reach(packed(points).ravel(), float(nearest), float(farthest))


@kernel
def _within_reach(flat: Floats, nearest: float, farthest: float) -> Mask:
    within = np.empty(len(flat) // 3, np.bool_)
    for i in range(len(within)):
        x, y, z = abs(flat[3 * i]), abs(flat[3 * i + 1]), abs(flat[3 * i + 2])
        beyond = (x > nearest) | (y > nearest) | (z > nearest)
        within[i] = beyond & (x < farthest) & (y < farthest) & (z < farthest)
    return within


@kernel
def _transformed(flat: Floats, matrix: Floats, before: Floats, after: Floats) -> Floats:
    out = np.empty(len(flat))
    for i in range(len(flat) // 3):
        x, y, z = flat[3 * i] - before[0], flat[3 * i + 1] - before[1], flat[3 * i + 2] - before[2]
        for axis in range(3):
            turned = x * matrix[0, axis] + y * matrix[1, axis] + z * matrix[2, axis]
            out[3 * i + axis] = turned + after[axis]
    return out


@kernel
def _moments(points: Floats) -> tuple[Floats, Floats]:
    """Sums run from the first point, and so keep their precision in a far map frame."""
    sx = sy = sz = xx = xy = xz = yy = yz = zz = 0.0
    for i in range(len(points)):
        x, y, z = _between(points, np.int64(0), points, i)
        sx, sy, sz = sx + x, sy + y, sz + z
        xx, xy, xz = xx + x * x, xy + x * y, xz + x * z
        yy, yz, zz = yy + y * y, yz + y * z, zz + z * z
    sums, products = (sx, sy, sz), ((xx, xy, xz), (xy, yy, yz), (xz, yz, zz))
    mean, covariance, count = np.zeros(3), np.zeros((3, 3)), len(points)
    for a in range(3 if count else 0):
        mean[a] = points[0, a] + sums[a] / count
        for b in range(3):
            covariance[a, b] = (products[a][b] - sums[a] * sums[b] / count) / count
    return mean, covariance


@loose_kernel
def distances_from(points: Floats, centre: Floats) -> Floats:
    out, flat = np.empty(len(points)), points.ravel()
    for i in range(len(points)):
        x, y, z = flat[3 * i] - centre[0], flat[3 * i + 1] - centre[1], flat[3 * i + 2] - centre[2]
        out[i] = np.sqrt(x * x + y * y + z * z)
    return out


@kernel
def _directions(points: Floats, targets: Floats, otherwise: Floats) -> Floats:
    out = np.empty((len(points), 3))
    for i in range(len(points)):
        x, y, z = _between(points, i, targets, min(i, len(targets) - 1))
        squared = x * x + y * y + z * z
        if squared < 1e-60:
            x, y, z, squared = otherwise[0], otherwise[1], otherwise[2], 1.0
        scale = 1 / np.sqrt(squared)
        out[i, 0], out[i, 1], out[i, 2] = scale * x, scale * y, scale * z
    return out


@kernel
def _between(a: Floats, i: Whole, b: Floats, j: Whole) -> tuple[float, float, float]:
    return b[j, 0] - a[i, 0], b[j, 1] - a[i, 1], b[j, 2] - a[i, 2]
