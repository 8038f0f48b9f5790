"""Building blocks: records of a torch module's weights, and the kernels that apply them."""

from typing import Any, NamedTuple

import numpy as np
from torch import nn

from pointmac_ros.geometry.arrays import Floats
from pointmac_ros.geometry.compiling import kernel, loose_kernel
from pointmac_ros.model.fused.activations import silu, silu_back
from pointmac_ros.model.fused.matrices import matrix, matrix_of, product, times
from pointmac_ros.model.layers import OCTAVES


def members(modules: nn.ModuleList | nn.Sequential) -> list[Any]:
    """Torch does not say what kind they are."""
    return list(modules)


class Linear(NamedTuple):
    weight: Floats
    bias: Floats
    transposed: Floats
    """Takes the output's gradient to the input's."""

    @classmethod
    def of(cls, twin: nn.Linear) -> "Linear":
        return cls(matrix_of(twin.weight), matrix_of(twin.bias), matrix_of(twin.weight.T))


class MLP(NamedTuple):
    first: Linear
    second: Linear

    @classmethod
    def of(cls, twin: nn.Sequential) -> "MLP":
        first, *_, second = members(twin)
        return cls(Linear.of(first), Linear.of(second))


@kernel
def affine(layer: Linear, x: Floats) -> Floats:
    return product(layer.weight, x, layer.bias)


@loose_kernel
def affine_onto(layer: Linear, x: Floats, onto: Floats) -> Floats:
    """The layer's output, added to a whole matrix or to one column."""
    out = product(layer.weight, x, onto)
    for row in range(len(out)):
        level = layer.bias[row, 0]
        for column in range(out.shape[1]):
            out[row, column] += level
    return out


@kernel
def perceive(mlp: MLP, x: Floats) -> tuple[Floats, Floats]:
    """Through a SiLU. Also what went into that."""
    hidden = affine(mlp.first, x)
    return affine(mlp.second, silu(hidden)), hidden


@kernel
def perceive_back(mlp: MLP, hidden: Floats, gradient: Floats) -> Floats:
    return times(mlp.first.transposed, silu_back(hidden, times(mlp.second.transposed, gradient)))


@loose_kernel
def waves(positions: Floats) -> Floats:
    """What a position embedding projects. Doubling an angle gives the next octave."""
    out = matrix(np.int64(3 + 6 * OCTAVES), positions.shape[1])
    for axis in range(3):
        for t in range(positions.shape[1]):
            angle = np.float64(positions[axis, t])
            out[axis, t], sine, cosine = 3 * angle, np.sin(angle), np.cos(angle)
            for row in range(3 + axis * OCTAVES, 3 + (axis + 1) * OCTAVES):
                sine, cosine = 2 * sine * cosine, cosine * cosine - sine * sine
                out[row, t], out[row + 3 * OCTAVES, t] = sine, cosine
    return out
