"""Downsampling: farthest points (a CPU kernel and its torch twin), a voxel grid, and strides."""

from functools import lru_cache

import numpy as np
import torch

from pointmac_ros.geometry.arrays import Floats, Ints, as_columns, packed
from pointmac_ros.geometry.compiling import kernel

GOLDEN = 0.6180339887
"""One over the golden ratio. Steps of it spread most evenly over a unit interval."""

# Gaps are kept as bits, by which floats that are not negative sort: integer maxima vectorise.
_INFINITE = np.float32(np.inf).view(np.int32)
_STRETCH = 256  # points whose widest gap is noted, so that only one stretch is searched for it

# Keeps cell walls off the axes, where a flat face would straddle them and rounding would decide.
GRID_SHIFT = 0.381966
_MOST_REFINEMENTS = 4
_MOST_CELLS = 4  # times the limit; it bounds the table, which then stays in the cache


def farthest_points(points: torch.Tensor, count: int, from_first: bool = False) -> torch.Tensor:
    """Indices (B, count) into points (B, N, 3), starting at the point farthest from the origin.

    Every prefix of the result is an even sample itself. With fewer than `count` distinct points,
    the tail repeats index 0. `from_first` starts at index 0 instead, as the benchmarks do.
    """
    if not points.is_cpu:
        return farthest_points_torch(points, count, from_first)
    found = [farthest_columns(cloud, count, from_first) for cloud in as_columns(points)]
    return torch.from_numpy(np.array(found))


def farthest_points_torch(
    points: torch.Tensor, count: int, from_first: bool = False
) -> torch.Tensor:
    """The twin of `farthest_points` for any device."""
    chosen = [points.square().sum(-1).argmax(1) * (not from_first)]
    gap = torch.full_like(points[..., 0], torch.inf)
    for _ in range(count - 1):
        newest = points.take_along_dim(chosen[-1][:, None, None], dim=1)
        gap = torch.minimum(gap, (points - newest).square().sum(-1))
        chosen.append(gap.argmax(1))
    return torch.stack(chosen, dim=1)


@kernel
def farthest_columns(cloud: Floats, count: int, from_first: bool) -> Ints:
    """`farthest_points` for one cloud, float32 (3, N)."""
    chosen, gaps = np.zeros(count, np.int64), np.full(cloud.shape[1], _INFINITE, np.int32)
    if not from_first:
        chosen[0] = _narrow(gaps.copy(), cloud, np.float32(0), np.float32(0), np.float32(0))
    for k in range(1, count):
        newest = chosen[k - 1]
        chosen[k] = _narrow(gaps, cloud, cloud[0, newest], cloud[1, newest], cloud[2, newest])
    return chosen


@kernel
def _narrow(gaps: Ints, cloud: Floats, px: np.float32, py: np.float32, pz: np.float32) -> int:
    """Lower each gap to its squared distance from a new point, and find the first widest."""
    widest, where = np.int32(-1), 0
    for start in range(0, len(gaps), _STRETCH):
        part, widest_here = slice(start, start + _STRETCH), np.int32(0)
        x, y, z, own = cloud[0][part], cloud[1][part], cloud[2][part], gaps[part]
        for i in range(len(own)):
            dx, dy, dz = x[i] - px, y[i] - py, z[i] - pz
            own[i] = gap = min(own[i], np.float32(dx * dx + dy * dy + dz * dz).view(np.int32))
            widest_here = max(widest_here, gap)
        if widest_here > widest:
            widest, where = widest_here, start
    while gaps[where] < widest:
        where += 1
    return where


def voxel_downsample(points: Floats, limit: int) -> Ints:
    """Rising indices of at most `limit` of points (N, 3): one from each cell of a grid.

    The points should be about one unit across, which only sets where the search for a cell
    size starts.
    """
    if len(points) <= limit:
        return np.arange(len(points))
    points = packed(points)
    cell, tries = 1.4 / np.sqrt(limit), 0
    while True:
        kept, tries = _first_in_each_cell(points, cell, _MOST_CELLS * limit), tries + 1
        # Repeated points may never fill half the limit.
        if len(kept) <= limit and (len(kept) > limit / 2 or tries > _MOST_REFINEMENTS):
            return kept
        cell *= 1.1 * np.sqrt(len(kept) / limit)  # a surface fills cells as 1 / cell²


def subsample(points: Floats, count: int) -> Floats:
    """At most `count` rows, in constant time."""
    if len(points) <= count:
        return points
    return points.take(subsample_indices(len(points), count), axis=0)


def subsample_indices(size: int, count: int) -> Ints:
    """Golden-ratio steps, which do not fall into step with an image's rows."""
    return np.arange(size) if size <= count else (_golden_steps(count) * size).astype(np.int64)


@lru_cache(maxsize=32)
def _golden_steps(count: int) -> Floats:
    return np.arange(count) * GOLDEN % 1


@kernel
def _first_in_each_cell(points: Floats, cell: float, most: int) -> Ints:
    slots = 1
    while slots < 2 * min(len(points), most):
        slots *= 2
    table = np.full(slots, -1, np.int64)  # open addressing; twice as quick as a set
    kept, count = np.empty(most, np.int64), 0
    for i in range(len(points)):
        key = 0
        for axis in range(3):
            key = key << 21 | int(np.floor(points[i, axis] * (1 / cell) + GRID_SHIFT)) & 0x1FFFFF
        slot = (key * 0x2545F4914F6CDD1D >> 32) & (slots - 1)
        while table[slot] != key and table[slot] != -1:
            slot = (slot + 1) & (slots - 1)
        if table[slot] == -1:
            table[slot], kept[count] = key, i
            count += 1
            if count == most:
                break
    return kept[:count]
