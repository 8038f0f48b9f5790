"""The trunk, which only runs forwards, and the tail, whose offsets get a gradient."""

from typing import NamedTuple

import numpy as np

from pointmac_ros.geometry.arrays import Floats, packed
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
from pointmac_ros.model.fused.matrices import flipped, product, times
from pointmac_ros.model.fused.norms import layer_norm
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
        bias, gain, shift = offsets[-3:, :, None]
        summed = product(flipped(offsets[:-3]), features.hidden, features.tokens + bias)
        normed, norm_back = layer_norm(summed, np.ones_like(gain), np.zeros_like(shift))
        gain = self._norm.gain + gain

        def back(gradient: Floats) -> Floats:
            of_summed = flipped(norm_back(gradient * gain))
            of_weight = times(features.hidden, of_summed)
            of_gain = np.einsum("ft,ft->f", gradient, normed)
            return np.vstack([of_weight, of_summed.sum(0), of_gain, gradient.sum(1)])

        return normed * gain + (self._norm.shift + shift), back

    def _shapes(self, centres: Floats, scan: Scan) -> Floats:
        """The PointNet on each centre's neighbourhood."""
        near = k_nearest_columns(centres, scan.points, self._config.neighbours).T
        offsets = (scan.points.take(near, axis=1) - centres[:, None]) / encoder.NEIGHBOURHOOD
        return self._point.of(offsets.reshape(3, -1)).reshape(-1, *near.shape).max(1)
