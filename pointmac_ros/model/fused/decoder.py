"""The decoder, with a gradient from its patches' positions to its tokens."""

from typing import NamedTuple

import numpy as np

from pointmac_ros.geometry.arrays import Floats, Ints
from pointmac_ros.geometry.compiling import kernel
from pointmac_ros.model import decoder
from pointmac_ros.model.decoder import REACH
from pointmac_ros.model.fused.activations import Back, largest, silu, silu_back
from pointmac_ros.model.fused.blocks import Block, distances_between
from pointmac_ros.model.fused.encoder import Scan
from pointmac_ros.model.fused.layers import (
    MLP,
    FrameReader,
    Linear,
    Norm,
    affine,
    affine_onto,
    apply_mlp,
    apply_mlp_back,
    fourier_features,
    members,
    normalised,
    normalised_back,
)
from pointmac_ros.model.fused.matrices import (
    accumulate,
    beside,
    flipped,
    matrix_of,
    product,
    row_sums,
    scaled,
    stacked,
    times,
)
from pointmac_ros.model.fused.patches import unfolded, unfolded_back
from pointmac_ros.model.layers import proximity_slopes


class _Opening(NamedTuple):
    code: Linear
    place: Linear
    brief: Linear
    position: Linear
    start: Floats
    queries: Floats


class _Closing(NamedTuple):
    norm: Norm
    unfold: MLP


class Decoder:
    def __init__(self, twin: decoder.Decoder) -> None:
        first, *positions = (Linear.of(position.project) for position in members(twin.positions))
        linears = map(Linear.of, (members(twin.code)[0], twin.place, twin.brief))
        start, queries = matrix_of(twin.start.T), matrix_of(twin.queries.T)
        self._opening = _Opening._make([*linears, first, start, queries])
        blocks, moves = map(Block, members(twin.blocks)), map(Linear.of, members(twin.moves))
        self._stages = list(zip(blocks, moves, positions, strict=True))
        self._closing = _Closing(Norm.of(twin.norm), MLP.of(twin.unfold))
        self._slopes, self._frame = (
            proximity_slopes(twin.config.heads).numpy(),
            FrameReader(twin.frame),
        )

    def __call__(self, scan: Scan, centres: Floats, tokens: Floats) -> tuple[Floats, Back]:
        """Coefficients (patches, terms, channels). `back` takes the gradient of three channels."""
        (anchors, queries, distances), places, code = _open(self._opening, centres, tokens)
        queries, backs = self._frame(scan.crop, scan.view, anchors, queries), []
        for block, move, position in self._stages:
            queries, block_back = block(queries, distances, self._slopes, tokens)
            anchors, queries, distances = _move(move, position, anchors, centres, queries)
            queries = self._frame(scan.crop, scan.view, anchors, queries)
            backs.append((move, block_back))
        coefficients, spread, hidden = _close(self._closing, anchors, queries)

        def back(gradient: Floats) -> Floats:
            of_queries, of_anchors = _close_back(self._closing, queries, spread, hidden, gradient)
            of_moves, of_tokens = REACH * of_anchors, np.zeros(tokens.shape, np.float32)
            for move, block_back in reversed(backs):
                of_queries = block_back(product(move.transposed, of_moves, of_queries), of_tokens)
            _open_back(self._opening, places, code, of_anchors, of_queries, of_tokens)
            return of_tokens

        return coefficients, back


_Placed = tuple[Floats, Floats, Floats]
"""The anchors, the queries that know of them, and the distances for the next block."""


@kernel
def _open(layers: _Opening, centres: Floats, tokens: Floats) -> tuple[_Placed, Ints, Floats]:
    peaks, places = largest(tokens)
    before = affine(layers.code, stacked(peaks, scaled(row_sums(tokens), 1 / tokens.shape[1])))
    code = silu(before)
    anchors = flipped(affine(layers.place, code).reshape(-1, 3))
    accumulate(anchors, layers.start, np.int64(0))
    queries = affine_onto(layers.position, fourier_features(anchors), affine(layers.brief, code))
    accumulate(queries, layers.queries, np.int64(0))
    return (anchors, queries, distances_between(beside(anchors, centres), anchors)), places, before


@kernel
def _open_back(
    layers: _Opening,
    places: Ints,
    code: Floats,
    of_anchors: Floats,
    of_queries: Floats,
    of_tokens: Floats,
) -> None:
    """Adds to `of_tokens`."""
    of_code = times(layers.brief.transposed, row_sums(of_queries))
    of_code = product(layers.place.transposed, flipped(of_anchors).reshape(-1, 1), of_code)
    of_pooled = times(layers.code.transposed, silu_back(code, of_code))
    width, count = of_tokens.shape
    for row in range(width):
        of_tokens[row, places[row]] += of_pooled[row, 0]
        of_mean = of_pooled[width + row, 0] / np.float32(count)
        for t in range(count):
            of_tokens[row, t] += of_mean


@kernel
def _move(
    move: Linear, position: Linear, anchors: Floats, centres: Floats, queries: Floats
) -> _Placed:
    moved = scaled(affine(move, queries), REACH)
    accumulate(moved, anchors, np.int64(0))
    distances = distances_between(beside(moved, centres), moved)
    return moved, affine_onto(position, fourier_features(moved), queries), distances


@kernel
def _close(layers: _Closing, anchors: Floats, queries: Floats) -> tuple[Floats, Floats, Floats]:
    normed, spread = normalised(queries, layers.norm.gain, layers.norm.shift)
    raw, hidden = apply_mlp(layers.unfold, normed)
    return unfolded(raw, anchors), spread, hidden


@kernel
def _close_back(
    layers: _Closing, queries: Floats, spread: Floats, hidden: Floats, gradient: Floats
) -> tuple[Floats, Floats]:
    of_raw, of_anchors = unfolded_back(gradient, queries.shape[1])
    of_normed = apply_mlp_back(layers.unfold, hidden, of_raw)
    return normalised_back(queries, spread, layers.norm.gain, of_normed), of_anchors
