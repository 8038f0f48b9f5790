"""Euclidean clustering, in time close to linear."""

import numpy as np

from pointmac_ros.geometry.arrays import Floats, Ints, packed
from pointmac_ros.geometry.compiling import kernel

_BITS = 21  # for each axis of a cell's key


def connected(points: Floats, gap: float) -> Ints:
    """A number for each of points (N, 3), from 0 in order of appearance, shared within a group.

    Points closer than `gap` are in one group. Cells of that size are linked by the boxes round
    their points, so points somewhat farther apart may be too.
    """
    if not len(points):
        return np.zeros(0, np.int64)
    cells = np.floor((points - points[0]) / gap).clip(2 - 2 ** (_BITS - 1), 2 ** (_BITS - 1) - 2)
    keys, cell_of = np.unique(
        cells.astype(np.int64) @ [1 << 2 * _BITS, 1 << _BITS, 1], return_inverse=True
    )
    return _groups(packed(points), keys, cell_of, float(gap))


@kernel
def _groups(points: Floats, keys: Ints, cell_of: Ints, gap: float) -> Ints:
    low, high = np.full((len(keys), 3), np.inf), np.full((len(keys), 3), -np.inf)
    for i, cell in enumerate(cell_of):
        for axis in range(3):
            low[cell, axis] = min(low[cell, axis], points[i, axis])
            high[cell, axis] = max(high[cell, axis], points[i, axis])
    parents = np.arange(len(keys))
    for neighbour in range(14, 27):  # the half of them that come later
        x, y, z = neighbour // 9 - 1, neighbour // 3 % 3 - 1, neighbour % 3 - 1
        offset, b = (x << 2 * _BITS) + (y << _BITS) + z, 0
        for a in range(len(keys)):
            while b < len(keys) - 1 and keys[b] < keys[a] + offset:
                b += 1
            apart = 0.0
            for axis in range(3):
                apart += max(low[a, axis] - high[b, axis], low[b, axis] - high[a, axis], 0) ** 2
            if keys[b] == keys[a] + offset and apart <= gap * gap:
                parents[_root(parents, a)] = _root(parents, b)
    numbers, found, count = np.full(len(keys), -1), np.empty(len(points), np.int64), 0
    for i, cell in enumerate(cell_of):
        root = _root(parents, cell)
        if numbers[root] < 0:
            numbers[root], count = count, count + 1
        found[i] = numbers[root]
    return found


@kernel
def _root(parents: Ints, cell: int) -> int:
    while parents[cell] != cell:
        parents[cell] = parents[parents[cell]]
        cell = parents[cell]
    return cell
