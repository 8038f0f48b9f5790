"""Layer normalisation of each column."""

from typing import NamedTuple

import numpy as np
from torch import nn

from pointmac_ros.geometry.arrays import Floats
from pointmac_ros.geometry.compiling import loose_kernel
from pointmac_ros.model.fused.matrices import matrix, matrix_of

_EPSILON = np.float32(1e-5)


class Norm(NamedTuple):
    gain: Floats
    shift: Floats

    @classmethod
    def of(cls, twin: nn.LayerNorm) -> "Norm":
        return cls(matrix_of(twin.weight), matrix_of(twin.bias))


@loose_kernel
def normalised(x: Floats, gain: Floats, shift: Floats) -> tuple[Floats, Floats]:
    """Also each column's mean, above the inverse of its deviation."""
    width, count = x.shape
    out, share = matrix(width, count), np.float32(1 / width)
    spread = np.zeros((2, count), np.float32)
    means, scales = spread[0], spread[1]
    for row in range(width):
        for t in range(count):
            means[t] += share * x[row, t]
    for row in range(width):
        for t in range(count):
            deviation = x[row, t] - means[t]
            scales[t] += deviation * deviation
    for t in range(count):
        scales[t] = np.float32(1) / np.sqrt(share * scales[t] + _EPSILON)
    for row in range(width):
        factor, offset = gain[row, 0], shift[row, 0]
        for t in range(count):
            out[row, t] = (x[row, t] - means[t]) * scales[t] * factor + offset
    return out, spread


@loose_kernel
def normalised_back(x: Floats, spread: Floats, gain: Floats, gradient: Floats) -> Floats:
    (width, count), means, scales = x.shape, spread[0], spread[1]
    out = matrix(width, count)
    level, tilt = np.zeros(count, np.float32), np.zeros(count, np.float32)
    for row in range(width):
        factor = gain[row, 0] / np.float32(width)
        for t in range(count):
            level[t] += factor * gradient[row, t]
            tilt[t] += factor * gradient[row, t] * (x[row, t] - means[t])
    for t in range(count):
        tilt[t] *= scales[t] * scales[t]
    for row in range(width):
        factor = gain[row, 0]
        for t in range(count):
            along = level[t] + tilt[t] * (x[row, t] - means[t])
            out[row, t] = scales[t] * (factor * gradient[row, t] - along)
    return out
