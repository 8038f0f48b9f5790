"""The gradients of the Bi-Aux losses, each with respect to the encoder's tokens."""

import numpy as np
import torch

from pointmac_ros.geometry.arrays import Floats, Ints
from pointmac_ros.geometry.compiling import kernel
from pointmac_ros.geometry.neighbours import nearest_columns
from pointmac_ros.model import auxiliary
from pointmac_ros.model.auxiliary import DENOISING_REACH, UPSAMPLING
from pointmac_ros.model.fused.activations import Back, largest
from pointmac_ros.model.fused.attention import attend, attend_back
from pointmac_ros.model.fused.blocks import Block
from pointmac_ros.model.fused.encoder import Scan
from pointmac_ros.model.fused.layers import Linear, Sequential, members
from pointmac_ros.model.fused.matrices import NOTHING, flipped, matrix_of


class BiAux:
    def __init__(self, twin: auxiliary.BiAux, mask: torch.Tensor) -> None:
        rebuilding = twin.reconstruction
        self._spread, self._width = Sequential(twin.integrator.spread), twin.integrator.width
        self._position, self._block = Sequential(rebuilding.position), Block(rebuilding.block)
        # A masked pair is infinitely far apart.
        self._masking = matrix_of(-mask.T), np.ones(rebuilding.block.heads, np.float32)
        self._sheet = matrix_of(auxiliary.flat_sheet(mask.device).T)
        self._folds = [
            (Linear(fold.point), Linear(fold.code), Sequential(fold.bend))
            for fold in members(rebuilding.folds)
        ]
        self._local, self._refine = Linear(twin.denoising.local), Sequential(twin.denoising.refine)

    def reconstruction_gradient(self, scan: Scan, tokens: Floats) -> Floats:
        shared, shared_back = self._integrate(tokens)
        centroids = self._position.of(3 * scan.first(shared.shape[1]))
        mixed, block_back = self._block(np.concatenate([shared, centroids], axis=1), *self._masking)
        code, code_back = largest(mixed)
        sheet, backs = self._sheet, []
        for point, coded, bend in self._folds:
            sheet, bend_back = bend(point.of(sheet, coded.of(code)))
            backs.append((point, coded, bend_back))

        of_sheet: Floats = (
            _chamfer_gradient(sheet / 3, scan.first(UPSAMPLING * tokens.shape[1])) / 3
        )
        of_code: Floats = np.zeros_like(code)
        for point, coded, bend_back in reversed(backs):
            of_sum = bend_back(of_sheet)
            of_sheet, of_code = point.back(of_sum), coded.back(of_sum.sum(1)[:, None], of_code)
        return shared_back(block_back(code_back(of_code), NOTHING)[:, : shared.shape[1]])

    def denoising_gradient(self, scan: Scan, centres: Floats, tokens: Floats) -> Floats:
        """`centres` and `tokens` are those of the scan with noise."""
        shared, shared_back = self._integrate(tokens)
        local, width, count = self._local.of(tokens), self._width, tokens.shape[1]
        evenly = np.zeros((shared.shape[1], count), np.float32), np.zeros(1, np.float32)
        keys_values = np.concatenate([shared, shared])
        context, attention = attend(local, keys_values, *evenly)
        offsets, refine_back = self._refine(np.concatenate([local, context]))
        points = np.hstack(list(centres + DENOISING_REACH * offsets.reshape(-1, 3, count)))

        of_points = _chamfer_gradient(points, scan.first(UPSAMPLING * count))
        of_both = refine_back(DENOISING_REACH * np.vstack(np.hsplit(of_points, UPSAMPLING)))
        of_local, of_shared = attend_back(local, keys_values, attention, of_both[width:])
        of_tokens = shared_back(of_shared[:width] + of_shared[width:])
        return self._local.back(of_local + of_both[:width], of_tokens)

    def _integrate(self, tokens: Floats) -> tuple[Floats, Back]:
        pooled, pooled_back = largest(tokens)
        spread, spread_back = self._spread(pooled)
        shared = flipped(spread.reshape(-1, self._width))
        return shared, lambda gradient: pooled_back(spread_back(flipped(gradient).reshape(-1, 1)))


def _chamfer_gradient(points: Floats, target: Floats) -> Floats:
    return _pulls(points, target, nearest_columns(points, target), nearest_columns(target, points))


@kernel
def _pulls(points: Floats, target: Floats, to_target: Ints, to_points: Ints) -> Floats:
    gradient = np.zeros_like(points)
    for own, closest in ((True, to_target), (False, to_points)):
        for k in range(len(closest)):
            i, j = (k, closest[k]) if own else (closest[k], k)
            squared = 1e-30
            for axis in range(3):
                squared += (points[axis, i] - target[axis, j]) ** 2
            share = 0.5 / len(closest) / np.sqrt(squared)
            for axis in range(3):
                gradient[axis, i] += share * (points[axis, i] - target[axis, j])
    return gradient
