"""Building blocks: records of a torch module's weights, and the kernels that apply them."""

from typing import Any, NamedTuple

import numpy as np
from torch import nn

from pointmac_ros.geometry.arrays import Floats
from pointmac_ros.geometry.compiling import kernel, loose_kernel
from pointmac_ros.model import layers
from pointmac_ros.model.batch import CROP_REACH, CROP_SIDE
from pointmac_ros.model.fused.activations import silu, silu_back
from pointmac_ros.model.fused.matrices import matrix, matrix_of, product, times
from pointmac_ros.model.layers import NEAREST_DEPTH, OCTAVES, SOFT_GAP, TAPS

_EPSILON = np.float32(1e-5)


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
def apply_mlp(mlp: MLP, x: Floats) -> tuple[Floats, Floats]:
    """Through a SiLU. Also what went into that."""
    hidden = affine(mlp.first, x)
    return affine(mlp.second, silu(hidden)), hidden


@kernel
def apply_mlp_back(mlp: MLP, hidden: Floats, gradient: Floats) -> Floats:
    return times(mlp.first.transposed, silu_back(hidden, times(mlp.second.transposed, gradient)))


@loose_kernel
def fourier_features(positions: Floats) -> Floats:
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


class FrameReader:
    def __init__(self, twin: layers.FrameReader | None) -> None:
        self._embed = None if twin is None else MLP.of(twin.embed)

    def __call__(self, crop: Floats, view: Floats, positions: Floats, onto: Floats) -> Floats:
        """Its output, added to a matrix. No gradient goes through it."""
        return onto if self._embed is None else _read(self._embed, crop, view, positions, onto)


@kernel
def _read(embed: MLP, crop: Floats, view: Floats, positions: Floats, onto: Floats) -> Floats:
    if not view.any():  # with no frame, every position reads the same
        out = matrix(len(onto), onto.shape[1])
        blank = affine(embed.second, silu(embed.first.bias))
        for row in range(len(out)):
            for t in range(out.shape[1]):
                out[row, t] = onto[row, t] + blank[row, 0]
        return out
    features, seen = matrix(np.int64(4 * len(TAPS)), positions.shape[1]), np.empty(4)
    features[:] = 0
    for t in range(positions.shape[1]):
        x, y, z = positions[0, t], positions[1, t], positions[2, t]
        for axis in range(4):
            seen[axis] = view[0, axis] * x + view[1, axis] * y + view[2, axis] * z
        scale = CROP_SIDE / 2 / CROP_REACH / max(1 + seen[3], NEAREST_DEPTH)
        for tap, (right, down) in enumerate(TAPS):
            column = scale * seen[0] + CROP_SIDE / 2 + right
            row = scale * seen[1] + CROP_SIDE / 2 + down
            if 0 <= column < CROP_SIDE and 0 <= row < CROP_SIDE:
                cell = int(row) * CROP_SIDE + int(column)
                gap = crop[0, cell] - seen[2]
                for kind in range(2):
                    features[4 * tap + kind, t] = hit = crop[1 + kind, cell]
                    features[4 * tap + 2 + kind, t] = hit * gap / (abs(gap) + SOFT_GAP)
    return affine_onto(embed.second, silu(affine(embed.first, features)), onto)
