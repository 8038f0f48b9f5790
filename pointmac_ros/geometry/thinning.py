"""Thinning large clouds, in time at most linear in their size."""

from functools import lru_cache

import numpy as np

from pointmac_ros.geometry.arrays import Floats, Ints, packed
from pointmac_ros.geometry.compiling import kernel

# Keeps cell walls off the axes, where a flat face would straddle them and rounding would decide.
_GRID_SHIFT = 0.381966
_MOST_REFINEMENTS = 4
_MOST_CELLS = 4  # times the limit; it bounds the table, which then stays in the cache


def thin_evenly(points: Floats, limit: int) -> Ints:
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


def spread_out(points: Floats, count: int) -> Floats:
    """At most `count` points, in constant time. Golden-ratio steps do not beat with image rows."""
    if len(points) <= count:
        return points
    return points.take((_golden_steps(count) * len(points)).astype(np.int64), axis=0)


@lru_cache(maxsize=32)
def _golden_steps(count: int) -> Floats:
    return np.arange(count) * 0.6180339887 % 1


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
            key = key << 21 | int(np.floor(points[i, axis] * (1 / cell) + _GRID_SHIFT)) & 0x1FFFFF
        slot = (key * 0x2545F4914F6CDD1D >> 32) & (slots - 1)
        while table[slot] != key and table[slot] != -1:
            slot = (slot + 1) & (slots - 1)
        if table[slot] == -1:
            table[slot], kept[count] = key, i
            count += 1
            if count == most:
                break
    return kept[:count]
