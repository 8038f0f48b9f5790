"""Order statistics of finite values, by bisection: every pass vectorises, which no sort does."""

import numpy as np

from pointmac_ros.geometry.arrays import Floats, Ints, packed
from pointmac_ros.geometry.compiling import Whole, finite_kernel

_HUGE = 1e300
_MOST_PASSES, _HALVINGS = 200, 12  # enough between them to halve the whole range of float64


def median(values: Floats | Ints) -> float:
    return sum(trimmed_range(packed(values), (len(values) - 1) // 2)) / 2


def bounds(values: Floats, strays: float) -> Floats:
    """(2, ...): the least and greatest of rows (N, ...), less that share of them on each side."""
    skip = int(strays * len(values))
    ranges = [trimmed_range(row, skip) for row in packed(values.reshape(len(values), -1).T)]
    return np.array(ranges).T.reshape(2, *values.shape[1:])


@finite_kernel
def trimmed_range(values: Floats, skip: Whole) -> tuple[float, float]:
    """The least and greatest, once `skip` are dropped on each side."""
    low, high = _HUGE, -_HUGE
    for i in range(len(values)):
        low, high = min(low, values[i]), max(high, values[i])
    if skip == 0:
        return low, high
    return _ranked(values, skip, low, high), _ranked(values, len(values) - 1 - skip, low, high)


@finite_kernel
def _ranked(values: Floats, rank: Whole, low: float, high: float) -> float:
    for _ in range(_MOST_PASSES):
        middle = _parting(values, rank, low, high)
        if not low < middle < high:
            middle = low
        count, below, above = 0, -_HUGE, _HUGE
        for i in range(len(values)):
            under = values[i] <= middle
            count += under
            below = max(below, values[i] if under else -_HUGE)
            above = min(above, _HUGE if under else values[i])
        if count == rank:
            return above
        low, high = (low, below) if count > rank else (above, high)
        if count == rank + 1 or low >= high:
            break
    return high


@finite_kernel
def _parting(values: Floats, rank: Whole, low: float, high: float) -> float:
    """A level next to that rank's value or, failing that, close to it. Counting alone is quick."""
    for _ in range(_HALVINGS):
        middle, count = (low + high) / 2, 0
        for i in range(len(values)):
            count += values[i] <= middle
        if rank <= count <= rank + 1:
            break
        low, high = (low, middle) if count > rank else (middle, high)
    return middle
