"""Building blocks, each made from its torch module."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
from torch import nn

from pointmac_ros.geometry.arrays import Floats
from pointmac_ros.geometry.compiling import loose_kernel
from pointmac_ros.model import layers
from pointmac_ros.model.fused.activations import Back, relu, silu
from pointmac_ros.model.fused.matrices import NOTHING, flipped, matrix, matrix_of, product
from pointmac_ros.model.fused.norms import layer_norm


def members(modules: nn.ModuleList) -> list[Any]:
    """Torch does not say what kind they are."""
    return list(modules)


class Linear:
    def __init__(self, layer: nn.Linear) -> None:
        self.weight = matrix_of(layer.weight)
        self.bias = NOTHING if layer.bias is None else matrix_of(layer.bias)

    def __call__(self, x: Floats) -> tuple[Floats, Back]:
        return self.of(x), self.back

    def of(self, x: Floats, onto: Floats = NOTHING) -> Floats:
        """The output alone, added to `onto`."""
        return _affine(self.weight, self.bias, x, onto)

    def back(self, gradient: Floats, onto: Floats = NOTHING) -> Floats:
        return product(self._transposed, gradient, onto)

    @cached_property
    def _transposed(self) -> Floats:
        return flipped(self.weight)


class LayerNorm:
    def __init__(self, layer: nn.LayerNorm) -> None:
        self.gain, self.shift = matrix_of(layer.weight), matrix_of(layer.bias)

    def __call__(self, x: Floats) -> tuple[Floats, Back]:
        return layer_norm(x, self.gain, self.shift)


class Sequential:
    def __init__(self, modules: nn.Sequential) -> None:
        self._layers = [_TWINS[type(module)](module) for module in modules]

    def __call__(self, x: Floats) -> tuple[Floats, Back]:
        backs = []
        for layer in self._layers:
            x, layer_back = layer(x)
            backs.append(layer_back)

        def back(gradient: Floats) -> Floats:
            for layer_back in reversed(backs):
                gradient = layer_back(gradient)
            return gradient

        return x, back

    def of(self, x: Floats) -> Floats:
        return self(x)[0]


_TWINS: dict[type, Callable[[Any], Callable[[Floats], tuple[Floats, Back]]]] = {
    nn.Linear: Linear,
    nn.LayerNorm: LayerNorm,
    nn.ReLU: lambda _: relu,
    nn.SiLU: lambda _: silu,
}


class PositionEmbedding:
    def __init__(self, embedding: layers.PositionEmbedding) -> None:
        self._project = Linear(embedding.project)

    def added(self, positions: Floats, tokens: Floats) -> Floats:
        return self._project.of(_waves(positions, layers.OCTAVES), tokens)


@loose_kernel
def _affine(weight: Floats, bias: Floats, x: Floats, onto: Floats) -> Floats:
    if not len(onto):
        return product(weight, x, bias)
    out = product(weight, x, onto)
    for row in range(len(bias)):
        level = bias[row, 0]
        for column in range(out.shape[1]):
            out[row, column] += level
    return out


@loose_kernel
def _waves(positions: Floats, octaves: int) -> Floats:
    """Each octave comes from the one below, by doubling the angle."""
    out = matrix(3 + 6 * octaves, positions.shape[1])
    for axis in range(3):
        for t in range(positions.shape[1]):
            angle = np.float64(positions[axis, t])
            out[axis, t], sine, cosine = 3 * angle, np.sin(angle), np.cos(angle)
            for row in range(3 + axis * octaves, 3 + (axis + 1) * octaves):
                sine, cosine = 2 * sine * cosine, cosine * cosine - sine * sine
                out[row, t], out[row + 3 * octaves, t] = sine, cosine
    return out
