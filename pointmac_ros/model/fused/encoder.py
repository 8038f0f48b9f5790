"""The trunk, which only runs forwards, and the tail, whose offsets get a gradient."""

from typing import NamedTuple

import numpy as np

from pointmac_ros.geometry.arrays import Floats, packed
from pointmac_ros.geometry.compiling import loose_kernel
from pointmac_ros.geometry.neighbours import k_nearest_columns
from pointmac_ros.model import encoder
from pointmac_ros.model.fused.activations import Back
from pointmac_ros.model.fused.attention import distances_between
from pointmac_ros.model.fused.blocks import Block
from pointmac_ros.model.fused.layers import (
    LayerNorm,
    Linear,
    PositionEmbedding,
    Sequential,
    members,
)
from pointmac_ros.model.fused.matrices import matrix, multiply, transpose
from pointmac_ros.model.fused.norms import normalised, normalised_back
from pointmac_ros.model.layers import proximity_slopes


class Scan(NamedTuple):
    """One of `Scans`: points and rays (3, N), plane (4,) and facts."""

    points: Floats
    rays: Floats
    plane: Floats
    facts: Floats

    @classmethod
    def of(cls, *parts: Floats) -> "Scan":
        """From one object's rows of `Scans`."""
        return cls(*(packed(part.T, np.float32) for part in parts))

    def first(self, count: int) -> Floats:
        return self.points[:, :count].copy()


class Features(NamedTuple):
    """What the offsets do not change."""

    centres: Floats
    tokens: Floats
    """Before the tail's norm."""
    hidden: Floats


class Encoder:
    def __init__(self, trunk: encoder.Trunk, tail: encoder.Tail) -> None:
        self._config = trunk.config
        self._point, self._neighbourhood = Sequential(trunk.point), Linear(trunk.neighbourhood)
        self._position, self._context = PositionEmbedding(trunk.position), Sequential(trunk.context)
        self._blocks = [Block(block) for block in members(trunk.blocks)]
        self._slopes = proximity_slopes(trunk.config.heads).numpy()
        self._hidden = Sequential(trunk.hidden)
        self._linear, self._norm = Linear(tail.linear), LayerNorm(tail.norm)

    def encode(self, scan: Scan) -> Features:
        count = self._config.tokens
        centres = scan.first(count)
        heights = scan.plane[:3] @ centres + scan.plane[3]
        local = np.vstack([self._shapes(centres, scan), scan.rays[:, :count], 2 * heights])
        context = np.concatenate([scan.facts, 2 * scan.plane, scan.rays.mean(1)]).reshape(-1, 1)
        tokens = self._neighbourhood.of(local, self._context.of(context))
        tokens = self._position.added(centres, tokens)
        distances = distances_between(centres, centres)
        for block in self._blocks:
            tokens, _ = block(tokens, distances, self._slopes)
        hidden = self._hidden.of(tokens)
        return Features(centres, self._linear.of(hidden, tokens), hidden)

    def tokens(self, features: Features, offsets: Floats) -> tuple[Floats, Back]:
        """The encoder's output. `back` gives the gradient of the offsets (`Tail.offset_shape`)."""
        hidden, norm = features.hidden, self._norm
        out, summed, spread, gain = _tail(offsets, features.tokens, hidden, norm.gain, norm.shift)
        return out, lambda gradient: _tail_back(hidden, summed, spread, gain, gradient)

    def _shapes(self, centres: Floats, scan: Scan) -> Floats:
        """The PointNet on each centre's neighbourhood."""
        near = k_nearest_columns(centres, scan.points, self._config.neighbours).T
        offsets = (scan.points.take(near, axis=1) - centres[:, None]) / encoder.NEIGHBOURHOOD
        return self._point.of(offsets.reshape(3, -1)).reshape(-1, *near.shape).max(1)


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
    of_summed, by_token = normalised_back(summed, spread, gain, gradient), matrix(count, width)
    transpose(by_token, of_summed)
    out = matrix(len(hidden) + 3, width)
    multiply(out[:-3], hidden, by_token, np.bool_(False), np.bool_(False))
    for row in range(width):
        of_bias = of_gain = of_shift = np.float32(0)
        for t in range(count):
            of_bias += of_summed[row, t]
            of_gain += gradient[row, t] * (summed[row, t] - spread[0, t]) * spread[1, t]
            of_shift += gradient[row, t]
        out[-3, row], out[-2, row], out[-1, row] = of_bias, of_gain, of_shift
    return out
