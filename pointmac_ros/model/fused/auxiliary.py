"""The gradients of the Bi-Aux losses, each with respect to the encoder's tokens."""

from typing import NamedTuple

import numpy as np
import torch

from pointmac_ros.geometry.arrays import Floats, Ints
from pointmac_ros.geometry.compiling import Whole, kernel
from pointmac_ros.geometry.neighbours import nearest_columns
from pointmac_ros.model import auxiliary
from pointmac_ros.model.auxiliary import DENOISING_REACH, UPSAMPLING
from pointmac_ros.model.fused.activations import largest, largest_back, relu, relu_back
from pointmac_ros.model.fused.blocks import Block, attend, attend_back
from pointmac_ros.model.fused.layers import (
    MLP,
    Linear,
    Norm,
    affine,
    affine_onto,
    apply_mlp,
    apply_mlp_back,
    members,
    normalised,
    normalised_back,
)
from pointmac_ros.model.fused.matrices import (
    NOTHING,
    accumulate,
    beside,
    first_columns,
    flipped,
    matrix,
    matrix_of,
    product,
    row_sums,
    scaled,
    stacked,
    times,
)

_Kept = tuple[Ints, Floats, Floats, Floats]


class _Integrator(NamedTuple):
    spread: MLP
    norm: Norm
    width: int


class _Fold(NamedTuple):
    point: Linear
    code: Linear
    bend: Linear


class BiAux:
    def __init__(self, twin: auxiliary.BiAux, mask: torch.Tensor, weights: list[float]) -> None:
        """`weights` are those of the two losses."""
        rebuilding, spread = twin.reconstruction, twin.integrator.spread
        norm = Norm.of(members(spread)[1])
        self._integrator = _Integrator(MLP.of(spread), norm, twin.integrator.width)
        self._position, self._block = MLP.of(rebuilding.position), Block(rebuilding.block)
        # A masked pair is infinitely far apart.
        self._masking = matrix_of(-mask.T), np.ones(rebuilding.block.heads, np.float32)
        self._sheet, self._weights = matrix_of(auxiliary.flat_sheet(mask.device).T), weights
        self._folds = [
            _Fold(*map(Linear.of, (fold.point, fold.code, fold.bend[1])))
            for fold in members(rebuilding.folds)
        ]
        self._denoising = Linear.of(twin.denoising.local), MLP.of(twin.denoising.refine)

    def reconstruction_gradient(self, points: Floats, tokens: Floats) -> Floats:
        (first, second), count = self._folds, tokens.shape[1]
        shared, kept = _integrate(self._integrator, tokens)
        mixed, back = self._block(_with_centroids(self._position, shared, points), *self._masking)
        of_mixed = _folding(first, second, self._sheet, mixed, points, count, self._weights[0])
        return _integrate_back(self._integrator, kept, back(of_mixed, NOTHING), count)

    def denoising_gradient(self, points: Floats, centres: Floats, tokens: Floats) -> Floats:
        """`centres` and `tokens` are those of the scan with noise."""
        shared, kept = _integrate(self._integrator, tokens)
        direct, of_shared = _denoising(
            *self._denoising, shared, centres, tokens, points, self._weights[1]
        )
        return direct + _integrate_back(self._integrator, kept, of_shared, tokens.shape[1])


@kernel
def _integrate(layers: _Integrator, tokens: Floats) -> tuple[Floats, _Kept]:
    pooled, places = largest(tokens)
    hidden = affine(layers.spread.first, pooled)
    normed, spread = normalised(hidden, layers.norm.gain, layers.norm.shift)
    shared = affine(layers.spread.second, relu(normed)).reshape(-1, layers.width)
    return flipped(shared), (places, hidden, spread, normed)


@kernel
def _integrate_back(layers: _Integrator, kept: _Kept, gradient: Floats, count: Whole) -> Floats:
    """Of so many tokens. The gradient's columns past the shared tokens are ignored."""
    (places, hidden, spread, normed), (first, second) = kept, layers.spread
    of_shared = flipped(first_columns(gradient, len(second.weight) // layers.width))
    of_normed = relu_back(normed, times(second.transposed, of_shared.reshape(-1, 1)))
    of_hidden = normalised_back(hidden, spread, layers.norm.gain, of_normed)
    return largest_back(times(first.transposed, of_hidden), places, count)


@kernel
def _with_centroids(position: MLP, shared: Floats, points: Floats) -> Floats:
    return beside(
        shared, apply_mlp(position, scaled(first_columns(points, shared.shape[1]), 3.0))[0]
    )


@kernel
def _folding(
    first: _Fold,
    second: _Fold,
    flat: Floats,
    mixed: Floats,
    points: Floats,
    count: Whole,
    weight: float,
) -> Floats:
    """Fold the sheet twice by the code in `mixed`, and give that its gradient."""
    code, places = largest(mixed)
    once, first_hidden = _fold(first, flat, code)
    twice, second_hidden = _fold(second, once, code)
    of_twice = _chamfer_gradient(scaled(twice, 1 / 3), points, UPSAMPLING * count, weight / 3)
    of_second = relu_back(second_hidden, times(second.bend.transposed, of_twice))
    of_once = times(second.point.transposed, of_second)
    of_first = relu_back(first_hidden, times(first.bend.transposed, of_once))
    of_code = times(second.code.transposed, row_sums(of_second))
    of_code = product(first.code.transposed, row_sums(of_first), of_code)
    return largest_back(of_code, places, mixed.shape[1])


@kernel
def _fold(fold: _Fold, sheet: Floats, code: Floats) -> tuple[Floats, Floats]:
    hidden = affine_onto(fold.point, sheet, affine(fold.code, code))
    return affine(fold.bend, relu(hidden)), hidden


@kernel
def _denoising(
    local: Linear,
    refine: MLP,
    shared: Floats,
    centres: Floats,
    tokens: Floats,
    points: Floats,
    weight: float,
) -> tuple[Floats, Floats]:
    """The gradients of the tokens and of the shared ones."""
    width, count = len(shared), tokens.shape[1]
    own, keys_values = affine(local, tokens), stacked(shared, shared)
    evenly = np.zeros((shared.shape[1], count), np.float32)
    context, attention = attend(own, keys_values, evenly, np.zeros(1, np.float32))
    offsets, hidden = apply_mlp(refine, stacked(own, context))
    cleaned = matrix(np.int64(3), UPSAMPLING * count)
    for row in range(len(offsets)):
        for t in range(count):
            moved = centres[row % 3, t] + DENOISING_REACH * offsets[row, t]
            cleaned[row % 3, row // 3 * count + t] = moved

    of_cleaned = _chamfer_gradient(cleaned, points, UPSAMPLING * count, weight * DENOISING_REACH)
    of_offsets = matrix(len(offsets), count)
    for row in range(len(offsets)):
        for t in range(count):
            of_offsets[row, t] = of_cleaned[row % 3, row // 3 * count + t]
    of_both = apply_mlp_back(refine, hidden, of_offsets)
    of_own, of_keys_values = attend_back(own, keys_values, attention, of_both[width:])
    accumulate(of_own, of_both[:width], np.int64(0))
    accumulate(of_keys_values[:width], of_keys_values[width:], np.int64(0))
    return times(local.transposed, of_own), of_keys_values[:width]


@kernel
def _chamfer_gradient(points: Floats, scan: Floats, count: Whole, weight: float) -> Floats:
    """Of the distance to the scan's first so many points."""
    target, gradient = first_columns(scan, count), np.zeros((3, points.shape[1]), np.float32)
    to_target, to_points = nearest_columns(points, target), nearest_columns(target, points)
    for own, closest in ((True, to_target), (False, to_points)):
        for k in range(len(closest)):
            i, j = (k, closest[k]) if own else (closest[k], k)
            squared = 1e-30
            for axis in range(3):
                squared += (points[axis, i] - target[axis, j]) ** 2
            share = weight / 2 / len(closest) / np.sqrt(squared)
            for axis in range(3):
                gradient[axis, i] += share * (points[axis, i] - target[axis, j])
    return gradient
