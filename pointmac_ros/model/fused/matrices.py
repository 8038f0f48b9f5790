"""Small matrix products that kernels can call.

Numba reaches BLAS only through SciPy, and BLAS would repack both operands for every product and
start threads of its own. At our sizes one tile of registers, swept over the operands, is quicker.
"""

import numpy as np
import torch

from pointmac_ros.geometry.arrays import Floats
from pointmac_ros.geometry.compiling import Flag, Whole, kernel, loose_kernel
from pointmac_ros.model.fused.tiles import LANES, ROWS, WIDE, narrow_tile, wide_tile

NOTHING = np.empty((0, 0), np.float32)


@kernel
def multiply(out: Floats, a: Floats, b: Floats, transposed: Flag, add: Flag) -> None:
    """`out = a @ b`, or `a.T @ b` if `transposed`, or `+=` if `add`. All are C-contiguous."""
    (height, width), depth = out.shape, len(b)
    down, along = (1, height) if transposed else (depth, 1)
    if a.size != height * depth or b.shape[1] != width:
        raise ValueError("the matrices do not match")
    wide, narrow = width - width % WIDE, width - width % LANES
    for top in range(0, height, ROWS):
        for left in range(0, wide, WIDE):
            wide_tile(out, a, b, top, left, down, along, add)
        for left in range(wide, narrow, LANES):
            narrow_tile(out, a, b, top, left, down, along, add)
    for column in range(narrow, width):
        _multiply_column(out, a, b[:, column].copy(), column, transposed, add)


@loose_kernel
def _multiply_column(
    out: Floats, a: Floats, vector: Floats, column: int, transposed: Flag, add: Flag
) -> None:
    for row in range(len(out)):
        total = out[row, column] if add else np.float32(0)
        if transposed:
            for k in range(len(vector)):
                total += a[k, row] * vector[k]
        else:
            for k in range(len(vector)):
                total += a[row, k] * vector[k]
        out[row, column] = total


@kernel
def times(a: Floats, b: Floats) -> Floats:
    out = matrix(len(a), b.shape[1])
    multiply(out, a, b, np.bool_(False), np.bool_(False))
    return out


@kernel
def product(a: Floats, b: Floats, onto: Floats) -> Floats:
    """`onto + a @ b`, where `onto` is a whole matrix or one column."""
    out = matrix(len(a), b.shape[1])
    for row in range(len(onto)):
        if onto.shape[1] == 1:
            out[row] = onto[row, 0]
        else:
            for column in range(out.shape[1]):
                out[row, column] = onto[row, column]
    multiply(out, a, b, np.bool_(False), np.bool_(True))
    return out


@kernel
def matrix(height: Whole, width: Whole) -> Floats:
    """An empty one that starts on a cache line, so that no vector straddles two."""
    room = np.empty(height * width + LANES, np.float32)
    start = -np.int64(room.ctypes.data) // 4 % LANES
    return room[start : start + height * width].reshape(height, width)


def matrix_of(weights: torch.Tensor) -> Floats:
    """A copy. A vector becomes a column."""
    return weights.detach().cpu().numpy().reshape(len(weights), -1).astype(np.float32, order="C")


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
