"""Neighbour searches in one cloud, cut into slabs so that each query scans only those near it.

Making the slabs is one counting sort, and a slab is scanned in vector lanes. For a few thousand
points that beats a tree, whose making alone takes longer than the search here.
"""

import numpy as np

from pointmac_ros.geometry.arrays import Floats, Ints, lengths, packed
from pointmac_ros.geometry.compiling import kernel, loose_kernel

_SIZE = 64  # points in a slab; a power of two
_LEVELS = 512
_ACROSS = (2 / 7, 6 / 7, 3 / 7)  # oblique, so that no flat face of an object lies within one slab

_Cut = tuple[Floats, Floats, Floats, Ints]
"""The first point, each slab's points (slabs, 3, size) less that, its extent (slabs, 2) across the
cuts, and the row that each of its points had."""


def nearest_rows(queries: Floats, points: Floats) -> Ints:
    """For each of queries (Q, 3), the row of the nearest of points (N, 3), to float32 rounding."""
    return _nearest(packed(queries), *_cut(packed(points)))


def distances_to(queries: Floats, points: Floats) -> Floats:
    """From each of queries (Q, 3) to the nearest of points (N, 3)."""
    return lengths(queries - points.take(nearest_rows(queries, points), axis=0))


def count_near(queries: Floats, points: Floats, radius: float, enough: int) -> Ints:
    """How many of points (N, 3) lie closer than `radius` to each query, counting up to `enough`."""
    return _count_near(packed(queries), *_cut(packed(points)), float(radius), int(enough))


@kernel
def _cut(points: Floats) -> _Cut:
    if not len(points):
        raise ValueError("there are no points to search")
    first, depths, low, high = points[0].copy(), np.empty(len(points)), 0.0, 1e-30
    for i in range(len(points)):
        depths[i] = _place(points, i, first)[3]
        low, high = min(low, depths[i]), max(high, depths[i])
    step = (high - low) / (_LEVELS - 1)
    levels, starts = np.empty(len(points), np.int64), np.zeros(_LEVELS + 1, np.int64)
    for i in range(len(points)):
        levels[i] = min(max(int((depths[i] - low) / step), 0), _LEVELS - 1)
        starts[levels[i] + 1] += 1
    for level in range(_LEVELS):
        starts[level + 1] += starts[level]
    count = -(-len(points) // _SIZE)
    slabs, rows = np.full((count, 3, _SIZE), 1e18, np.float32), np.zeros(count * _SIZE, np.int64)
    for i in range(len(points)):
        level, (x, y, z, _) = levels[i], _place(points, i, first)
        rows[starts[level]], (slab, lane) = i, divmod(starts[level], _SIZE)
        slabs[slab, 0, lane], slabs[slab, 1, lane], slabs[slab, 2, lane] = x, y, z
        starts[level] += 1
    extents = np.empty((count, 2))
    for slab in range(count):
        extents[slab, 0] = low + step * levels[rows[slab * _SIZE]]
        extents[slab, 1] = low + step * (levels[rows[min((slab + 1) * _SIZE, len(points)) - 1]] + 1)
    return first, slabs, extents, rows


@loose_kernel
def _nearest(queries: Floats, first: Floats, slabs: Floats, extents: Floats, rows: Ints) -> Ints:
    found, lanes = np.zeros(len(queries), np.int64), np.int32(_SIZE - 1)
    for i in range(len(queries)):
        x, y, z, depth = _place(queries, i, first)
        home, best = _home(extents, depth), np.inf
        for way in (1, -1):
            slab = home + min(way, 0)
            while 0 <= slab < len(slabs) and _apart(extents, slab, depth) ** 2 < best:
                # Floats that are not negative sort like their bits; the last bits take the lane.
                least = np.int32(0x7FFFFFFF)
                for lane in range(slabs.shape[2]):
                    bits = np.float32(_squared(slabs, slab, lane, x, y, z)).view(np.int32)
                    least = min(least, np.int32(bits & ~lanes | lane))
                squared = float(np.int32(least).view(np.float32))
                if squared < best:
                    best, found[i] = squared, rows[slab * _SIZE + (least & lanes)]
                slab += way
    return found


@loose_kernel
def _count_near(
    queries: Floats,
    first: Floats,
    slabs: Floats,
    extents: Floats,
    _: Ints,
    radius: float,
    enough: int,
) -> Ints:
    counts, limit = np.empty(len(queries), np.int64), np.float32(radius * radius)
    for i in range(len(queries)):
        x, y, z, depth = _place(queries, i, first)
        home, count = _home(extents, depth), np.int32(0)
        for way in (1, -1):
            slab = home + min(way, 0)
            while (
                0 <= slab < len(slabs) and count < enough and _apart(extents, slab, depth) < radius
            ):
                for lane in range(slabs.shape[2]):
                    count = np.int32(count + (_squared(slabs, slab, lane, x, y, z) < limit))
                slab += way
        counts[i] = min(int(count), enough)
    return counts


@kernel
def _place(
    points: Floats, i: int, first: Floats
) -> tuple[np.float32, np.float32, np.float32, float]:
    """A point less the first one, and its depth across the cuts."""
    x, y, z = points[i, 0] - first[0], points[i, 1] - first[1], points[i, 2] - first[2]
    depth = x * _ACROSS[0] + y * _ACROSS[1] + z * _ACROSS[2]
    return np.float32(x), np.float32(y), np.float32(z), depth


@kernel
def _home(extents: Floats, depth: float) -> int:
    """The first slab that reaches as deep, or else the last."""
    slab, count = 0, len(extents)
    while count > 1:
        half = count // 2
        slab, count = slab + half * (extents[slab + half - 1, 1] < depth), count - half
    return slab


@kernel
def _apart(extents: Floats, slab: int, depth: float) -> float:
    return max(extents[slab, 0] - depth, depth - extents[slab, 1], 0.0)


@loose_kernel
def _squared(
    slabs: Floats, slab: int, lane: int, x: np.float32, y: np.float32, z: np.float32
) -> np.float32:
    dx, dy, dz = slabs[slab, 0, lane] - x, slabs[slab, 1, lane] - y, slabs[slab, 2, lane] - z
    return dx * dx + dy * dy + dz * dz
