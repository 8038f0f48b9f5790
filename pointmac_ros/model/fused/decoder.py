"""The decoder, with a gradient from its patches' positions to its tokens."""

from functools import lru_cache

import numpy as np
import torch

from pointmac_ros.geometry.arrays import Floats
from pointmac_ros.geometry.compiling import loose_kernel
from pointmac_ros.model import decoder
from pointmac_ros.model.decoder import CHANNELS, REACH, TERMS, TYPICAL_ERROR, WIDEST_LOG_ERROR
from pointmac_ros.model.fused.activations import Back, exp, largest
from pointmac_ros.model.fused.attention import distances_between
from pointmac_ros.model.fused.blocks import Block
from pointmac_ros.model.fused.layers import (
    LayerNorm,
    Linear,
    PositionEmbedding,
    Sequential,
    members,
)
from pointmac_ros.model.fused.matrices import flipped, matrix_of
from pointmac_ros.model.layers import proximity_slopes


class Decoder:
    def __init__(self, twin: decoder.Decoder) -> None:
        self._code, self._unfold = Sequential(twin.code), Sequential(twin.unfold)
        self._place, self._brief = Linear(twin.place), Linear(twin.brief)
        self._start, self._queries = matrix_of(twin.start.T), matrix_of(twin.queries.T)
        *positions, self._last_position = map(PositionEmbedding, members(twin.positions))
        blocks, moves = map(Block, members(twin.blocks)), map(Linear, members(twin.moves))
        self._stages = list(zip(positions, blocks, moves, strict=True))
        self._norm, self._slopes = LayerNorm(twin.norm), proximity_slopes(twin.config.heads).numpy()

    def __call__(self, centres: Floats, tokens: Floats) -> tuple[Floats, Back]:
        """Coefficients (patches, terms, channels). `back` takes the gradient of three channels."""
        peaks, peaks_back = largest(tokens)
        code, code_back = self._code(np.concatenate([peaks, tokens.mean(1, keepdims=True)]))
        anchors = self._start + flipped(self._place.of(code).reshape(-1, 3))
        queries: Floats = self._queries + self._brief.of(code)
        backs = []
        for position, block, move in self._stages:
            distances = distances_between(np.concatenate([anchors, centres], axis=1), anchors)
            queries = position.added(anchors, queries)
            queries, block_back = block(queries, distances, self._slopes, tokens)
            anchors = anchors + REACH * move.of(queries)
            backs.append((move, block_back))
        normed, norm_back = self._norm(self._last_position.added(anchors, queries))
        raw, unfold_back = self._unfold(normed)

        def back(gradient: Floats) -> Floats:
            of_raw, of_anchors = _patches_back(gradient, anchors.shape[1])
            of_moves = REACH * flipped(of_anchors)
            of_queries = norm_back(unfold_back(of_raw))
            of_tokens = np.zeros_like(tokens)
            for move, block_back in reversed(backs):
                of_queries = block_back(move.back(of_moves, of_queries), of_tokens)
            of_code = self._brief.back(of_queries.sum(1, keepdims=True))
            of_pooled = code_back(self._place.back(of_anchors.reshape(-1, 1), of_code))
            of_tokens += peaks_back(of_pooled[: len(tokens)])
            return of_tokens + of_pooled[len(tokens) :] / tokens.shape[1]

        return _patches(raw, anchors), back


@loose_kernel
def _patches(raw: Floats, anchors: Floats) -> Floats:
    """Each column of `raw` holds one anchor's patches, with positions relative to it."""
    each = len(raw) // (TERMS * CHANNELS)
    patches = np.empty((raw.shape[1] * each, TERMS, CHANNELS), np.float32)
    for patch in range(len(patches)):
        anchor, own = divmod(patch, each)
        for term in range(TERMS):
            for channel in range(CHANNELS):
                value = raw[(own * TERMS + term) * CHANNELS + channel, anchor]
                patches[patch, term, channel] = REACH * value if channel < 3 else value
        for axis in range(3):
            patches[patch, 0, axis] += anchors[axis, anchor]
    return patches


@loose_kernel
def _patches_back(gradient: Floats, count: int) -> tuple[Floats, Floats]:
    """The gradients of `raw`, and of so many anchors (count, 3)."""
    each = len(gradient) // count
    of_raw = np.zeros((each * TERMS * CHANNELS, count), np.float32)
    of_anchors = np.zeros((count, 3), np.float32)
    for patch in range(len(gradient)):
        anchor, own = divmod(patch, each)
        for axis in range(3):
            of_anchors[anchor, axis] += gradient[patch, 0, axis]
            for term in range(TERMS):
                row = (own * TERMS + term) * CHANNELS + axis
                of_raw[row, anchor] = REACH * gradient[patch, term, axis]
    return of_raw, of_anchors


def sample(coefficients: Floats, count: int) -> Floats:
    """At least `count` rows of position, normal and uncertainty, placed as by `Patches.sample`."""
    return _sample(coefficients, _terms(-(-count // len(coefficients))))


def sample_back(coefficients: Floats, gradient: Floats) -> Floats:
    """From the gradient (M, 3) of the samples' positions to that of their coefficients."""
    by_patch = gradient.reshape(len(coefficients), -1, 3)
    return _terms(by_patch.shape[1]).T @ by_patch


@lru_cache(maxsize=32)
def _terms(each: int) -> Floats:
    return decoder.lattice_terms(each, 0.5, torch.device("cpu")).numpy()


@loose_kernel
def _sample(coefficients: Floats, terms: Floats) -> Floats:
    surface = np.empty((len(coefficients) * len(terms), CHANNELS), np.float32)
    widest = np.float32(WIDEST_LOG_ERROR)
    for patch in range(len(coefficients)):
        for place in range(len(terms)):
            i = patch * len(terms) + place
            for channel in range(CHANNELS):
                total = np.float32(0)
                for term in range(TERMS):
                    total += terms[place, term] * coefficients[patch, term, channel]
                surface[i, channel] = total
            x, y, z, log_error = surface[i, 3], surface[i, 4], surface[i, 5], surface[i, 6]
            scale = np.float32(1) / max(np.sqrt(x * x + y * y + z * z), np.float32(1e-12))
            surface[i, 3], surface[i, 4], surface[i, 5] = scale * x, scale * y, scale * z
            surface[i, 6] = TYPICAL_ERROR * exp(min(max(log_error, -widest), widest))
    return surface
