"""Joining and cutting matrices in kernels, where NumPy's ways are slow to compile and to run."""

import numpy as np

from pointmac_ros.geometry.arrays import Floats
from pointmac_ros.geometry.compiling import Whole, kernel, loose_kernel
from pointmac_ros.model.fused.matrices import matrix


@kernel
def beside(left: Floats, right: Floats) -> Floats:
    if not len(right):
        return left
    out = matrix(len(left), left.shape[1] + right.shape[1])
    for part, start in ((left, 0), (right, left.shape[1])):
        for row in range(len(out)):
            target = out[row][start:]
            for column in range(part.shape[1]):
                target[column] = part[row, column]
    return out


@kernel
def stacked(upper: Floats, lower: Floats) -> Floats:
    return beside(upper.reshape(1, -1), lower.reshape(1, -1)).reshape(-1, upper.shape[1])


@kernel
def first_columns(source: Floats, count: Whole) -> Floats:
    out = matrix(len(source), min(int(count), source.shape[1]))
    for row in range(len(out)):
        for column in range(out.shape[1]):
            out[row, column] = source[row, column]
    return out


@kernel
def transpose(out: Floats, source: Floats) -> None:
    for row in range(out.shape[0]):
        for column in range(out.shape[1]):
            out[row, column] = source[column, row]


@kernel
def flipped(source: Floats) -> Floats:
    """The transpose, as a matrix of its own."""
    out = matrix(source.shape[1], len(source))
    transpose(out, source)
    return out


@kernel
def scaled(source: Floats, factor: float) -> Floats:
    out = matrix(len(source), source.shape[1])
    for row in range(len(out)):
        for column in range(out.shape[1]):
            out[row, column] = np.float32(factor) * source[row, column]
    return out


@loose_kernel
def row_sums(source: Floats) -> Floats:
    """As a column."""
    out = matrix(len(source), np.int64(1))
    for row in range(len(out)):
        total = np.float32(0)
        for column in range(source.shape[1]):
            total += source[row, column]
        out[row, 0] = total
    return out


@kernel
def accumulate(total: Floats, source: Floats, first: Whole) -> None:
    """Add the source's columns, from that one on."""
    for row in range(len(total)):
        part = source[row][first:]
        for column in range(total.shape[1]):
            total[row, column] += part[column]
