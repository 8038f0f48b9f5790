"""The trunk, which only runs forwards, and the tail, whose offsets get a gradient."""

from typing import NamedTuple

import numpy as np

from pointmac_ros.geometry.arrays import Floats, packed
from pointmac_ros.geometry.compiling import kernel, loose_kernel
from pointmac_ros.geometry.neighbours import k_nearest_columns
from pointmac_ros.model import encoder
from pointmac_ros.model.encoder import NEIGHBOURHOOD
from pointmac_ros.model.fused.activations import Back, relu, silu
from pointmac_ros.model.fused.blocks import Block, distances_between
from pointmac_ros.model.fused.layers import (
    MLP,
    FrameReader,
    Linear,
    Norm,
    affine,
    affine_onto,
    apply_mlp,
    fourier_features,
    members,
    normalised,
    normalised_back,
)
from pointmac_ros.model.fused.matrices import (
    first_columns,
    flipped,
    matrix,
    multiply,
    row_sums,
    scaled,
    stacked,
)
from pointmac_ros.model.layers import proximity_slopes


class Scan(NamedTuple):
    """One of `Scans`: points and rays (3, N), plane (4,) and global_features."""

    points: Floats
    rays: Floats
    plane: Floats
    global_features: Floats
    crop: Floats
    """(3, cells)"""

    view: Floats
    """(3, 4)"""

    reference: Floats
    """(7, REFERENCE_POINTS)"""

    @property
    def has_reference(self) -> bool:
        return bool(self.reference[6, 0] > 0)

    @classmethod
    def of(cls, *parts: Floats) -> "Scan":
        """From one object's rows of `Scans`."""
        return cls(*(packed(part.T, np.float32) for part in parts))


class Features(NamedTuple):
    """What the offsets do not change."""

    centres: Floats
    tokens: Floats
    """Before the tail's norm."""
    hidden: Floats


class _Opening(NamedTuple):
    point: MLP
    context: MLP
    neighbourhood: Linear
    position: Linear
    tokens: int
    neighbours: int


class Encoder:
    def __init__(self, trunk: encoder.Trunk, tail: encoder.Tail) -> None:
        config, (norm, hidden, _) = trunk.config, members(trunk.hidden)
        mlps = MLP.of(trunk.point), MLP.of(trunk.context)
        linears = Linear.of(trunk.neighbourhood), Linear.of(trunk.position.project)
        self._opening = _Opening(*mlps, *linears, config.tokens, config.neighbours)
        self._blocks = [Block(block) for block in members(trunk.blocks)]
        self._slopes = proximity_slopes(config.heads).numpy()
        self._closing = Norm.of(norm), Linear.of(hidden), Linear.of(tail.linear)
        self._norm, self._frame = Norm.of(tail.norm), FrameReader(trunk.frame)

    def encode(self, scan: Scan) -> Features:
        centres, tokens, distances = _open(self._opening, scan)
        tokens = self._frame(scan.crop, scan.view, centres, tokens)
        for block in self._blocks:
            tokens, _ = block(tokens, distances, self._slopes)
        return Features(centres, *_close(*self._closing, tokens))

    def tokens(self, features: Features, offsets: Floats) -> tuple[Floats, Back]:
        """The encoder's output. `back` gives the gradient of the offsets (`Tail.offset_shape`)."""
        hidden = features.hidden
        out, summed, spread, gain = _tail(offsets, features.tokens, hidden, *self._norm)
        return out, lambda gradient: _tail_back(hidden, summed, spread, gain, gradient)


@kernel
def _open(layers: _Opening, scan: Scan) -> tuple[Floats, Floats, Floats]:
    """The centres, their tokens before any attention, and their distances."""
    centres = first_columns(scan.points, layers.tokens)
    heights, plane = matrix(np.int64(1), layers.tokens), scaled(scan.plane.reshape(-1, 1), 2.0)
    for t in range(layers.tokens):
        heights[0, t] = plane[3, 0]
        for axis in range(3):
            heights[0, t] += plane[axis, 0] * centres[axis, t]
    shapes = _shapes(layers.point, centres, scan.points, layers.neighbours)
    local = stacked(shapes, stacked(first_columns(scan.rays, layers.tokens), heights))
    view = scaled(row_sums(scan.rays), 1 / scan.rays.shape[1])
    context, _ = apply_mlp(
        layers.context, stacked(scan.global_features.reshape(-1, 1), stacked(plane, view))
    )
    tokens = affine_onto(layers.neighbourhood, local, context)
    tokens = affine_onto(layers.position, fourier_features(centres), tokens)
    return centres, tokens, distances_between(centres, centres)


@loose_kernel
def _shapes(point: MLP, centres: Floats, points: Floats, neighbours: int) -> Floats:
    """The PointNet on each centre's neighbourhood, a rank of neighbours at a time."""
    near, count = k_nearest_columns(centres, points, neighbours), centres.shape[1]
    offsets, shapes = matrix(np.int64(3), count), matrix(len(point.second.weight), count)
    peaks = shapes.ravel()
    peaks[:] = -np.inf
    for rank in range(neighbours):
        for axis in range(3):
            for t in range(count):
                offsets[axis, t] = (points[axis, near[t, rank]] - centres[axis, t]) / NEIGHBOURHOOD
        features = affine(point.second, relu(affine(point.first, offsets))).ravel()
        for i in range(len(peaks)):
            peaks[i] = features[i] if features[i] > peaks[i] else peaks[i]
    return shapes


@kernel
def _close(norm: Norm, last: Linear, tail: Linear, tokens: Floats) -> tuple[Floats, Floats]:
    hidden = silu(affine(last, normalised(tokens, norm.gain, norm.shift)[0]))
    return affine_onto(tail, hidden, tokens), hidden


@loose_kernel
def _tail(
    offsets: Floats, tokens: Floats, hidden: Floats, gain: Floats, shift: Floats
) -> tuple[Floats, Floats, Floats, Floats]:
    """The offsets' rows change the weight, and their last three the bias, gain and shift."""
    summed, gain, shift = matrix(len(tokens), tokens.shape[1]), gain.copy(), shift.copy()
    for row in range(len(tokens)):
        bias = offsets[-3, row]
        gain[row, 0] += offsets[-2, row]
        shift[row, 0] += offsets[-1, row]
        for t in range(tokens.shape[1]):
            summed[row, t] = tokens[row, t] + bias
    multiply(summed, offsets[:-3], hidden, np.bool_(True), np.bool_(True))
    out, spread = normalised(summed, gain, shift)
    return out, summed, spread, gain


@loose_kernel
def _tail_back(
    hidden: Floats, summed: Floats, spread: Floats, gain: Floats, gradient: Floats
) -> Floats:
    width, count = summed.shape
    of_summed = normalised_back(summed, spread, gain, gradient)
    out = matrix(len(hidden) + 3, width)
    multiply(out[:-3], hidden, flipped(of_summed), np.bool_(False), np.bool_(False))
    for row in range(width):
        of_bias = of_gain = of_shift = np.float32(0)
        for t in range(count):
            of_bias += of_summed[row, t]
            of_gain += gradient[row, t] * (summed[row, t] - spread[0, t]) * spread[1, t]
            of_shift += gradient[row, t]
        out[-3, row], out[-2, row], out[-1, row] = of_bias, of_gain, of_shift
    return out
