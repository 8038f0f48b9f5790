"""A transformer block, as one kernel each way: Python between its layers would hold the GIL.

Attention weights are (keys, queries), so a softmax runs down the rows.
"""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from pointmac_ros.geometry.arrays import Floats
from pointmac_ros.geometry.compiling import kernel, loose_kernel
from pointmac_ros.model import layers
from pointmac_ros.model.fused.activations import exp, gated, gated_back
from pointmac_ros.model.fused.layers import normalised, normalised_back
from pointmac_ros.model.fused.matrices import (
    NOTHING,
    accumulate,
    beside,
    matrix,
    matrix_of,
    multiply,
    product,
    times,
    transpose,
)

_Matrices = tuple[Floats, ...]

# As values rather than literals, each of which Numba would compile `multiply` for.
_YES, _NO = np.bool_(True), np.bool_(False)


class Block:
    def __init__(self, twin: layers.Block) -> None:
        linears = twin.query, twin.key_value, twin.merge, twin.expand, twin.contract
        self._weights = tuple(matrix_of(linear.weight) for linear in linears)
        norms = *twin.attention_norm.parameters(), *twin.feed_norm.parameters()
        self._norms = tuple(map(matrix_of, norms))

    def __call__(
        self, tokens: Floats, distances: Floats, slopes: Floats, memory: Floats = NOTHING
    ) -> tuple[Floats, Callable[[Floats, Floats], Floats]]:
        """Its `back` adds the memory's gradient to its second argument, and gives the tokens'."""
        out, kept = _forward(self._weights, self._norms, tokens, memory, distances, slopes)
        return out, lambda gradient, of_memory: _backward(
            self._transposed, self._norms, tokens, kept, gradient, of_memory
        )

    @cached_property
    def _transposed(self) -> _Matrices:
        return tuple(weight.T.copy() for weight in self._weights)


@kernel
def _forward(
    weights: _Matrices,
    norms: _Matrices,
    tokens: Floats,
    memory: Floats,
    distances: Floats,
    slopes: Floats,
) -> tuple[Floats, _Matrices]:
    query, key_value, merge, expand, contract = weights
    normed, first_spread = normalised(tokens, norms[0], norms[1])
    queries = times(query, normed)
    keys_values = times(key_value, beside(normed, memory))
    attended, attention = attend(queries, keys_values, distances, slopes)
    mixed = product(merge, attended, tokens)
    normed, second_spread = normalised(mixed, norms[2], norms[3])
    wide = times(expand, normed)
    out = product(contract, gated(wide), mixed)
    return out, (first_spread, queries, keys_values, attention, mixed, second_spread, wide)


@kernel
def _backward(
    transposed: _Matrices,
    norms: _Matrices,
    tokens: Floats,
    kept: _Matrices,
    gradient: Floats,
    of_memory: Floats,
) -> Floats:
    query, key_value, merge, expand, contract = transposed
    first_spread, queries, keys_values, attention, mixed, second_spread, wide = kept
    of_wide = gated_back(wide, times(contract, gradient))
    of_normed = times(expand, of_wide)
    of_mixed = normalised_back(mixed, second_spread, norms[2], of_normed)
    accumulate(of_mixed, gradient, np.int64(0))
    of_attended = times(merge, of_mixed)
    of_queries, of_keys_values = attend_back(queries, keys_values, attention, of_attended)
    of_sources = times(key_value, of_keys_values)
    accumulate(of_memory, of_sources, tokens.shape[1])
    of_normed = times(query, of_queries)
    accumulate(of_normed, of_sources, np.int64(0))
    of_tokens = normalised_back(tokens, first_spread, norms[0], of_normed)
    accumulate(of_tokens, of_mixed, np.int64(0))
    return of_tokens


@loose_kernel
def distances_between(keys: Floats, queries: Floats) -> Floats:
    """(K, Q), of positions (3, K) and (3, Q)."""
    out = matrix(keys.shape[1], queries.shape[1])
    for k in range(keys.shape[1]):
        x, y, z = keys[0, k], keys[1, k], keys[2, k]
        for q in range(queries.shape[1]):
            dx, dy, dz = queries[0, q] - x, queries[1, q] - y, queries[2, q] - z
            out[k, q] = np.sqrt(dx * dx + dy * dy + dz * dz)
    return out


@loose_kernel
def attend(
    queries: Floats, keys_values: Floats, distances: Floats, slopes: Floats
) -> tuple[Floats, Floats]:
    """The output and the weights. Keys stand above values.

    Each head lowers its logits by its slope times `distances`.
    """
    (width, count), sources = queries.shape, keys_values.shape[1]
    size = width // len(slopes)
    out, weights = matrix(width, count), matrix(len(slopes) * sources, count)
    for head, slope in enumerate(slopes):
        rows, own = slice(head * size, (head + 1) * size), weights[head * sources :][:sources]
        multiply(own, keys_values[rows], queries[rows], _YES, _NO)
        _softmax(own, np.float32(size**-0.5), distances, slope)
        multiply(out[rows], keys_values[width:][rows], own, _NO, _NO)
    return out, weights


@loose_kernel
def _softmax(logits: Floats, scale: np.float32, distances: Floats, slope: float) -> None:
    sources, count = logits.shape
    peaks, totals = np.full(count, -np.inf, np.float32), np.zeros(count, np.float32)
    for k in range(sources):
        for q in range(count):
            logit = logits[k, q] = scale * logits[k, q] - slope * distances[k, q]
            peaks[q] = logit if logit > peaks[q] else peaks[q]
    for k in range(sources):
        for q in range(count):
            weight = logits[k, q] = exp(logits[k, q] - peaks[q])
            totals[q] += weight
    for q in range(count):
        totals[q] = np.float32(1) / totals[q]
    for k in range(sources):
        for q in range(count):
            logits[k, q] *= totals[q]


@loose_kernel
def attend_back(
    queries: Floats, keys_values: Floats, weights: Floats, gradient: Floats
) -> tuple[Floats, Floats]:
    (width, count), sources = queries.shape, keys_values.shape[1]
    heads = len(weights) // sources
    size = width // heads
    of_queries, of_keys_values = matrix(width, count), matrix(2 * width, sources)
    of_logits, by_query, by_key = matrix(sources, count), matrix(count, size), matrix(sources, size)
    for head in range(heads):
        rows, own = slice(head * size, (head + 1) * size), weights[head * sources :][:sources]
        multiply(of_logits, keys_values[width:][rows], gradient[rows], _YES, _NO)
        _softmax_back(of_logits, own, np.float32(size**-0.5))
        multiply(of_queries[rows], keys_values[rows], of_logits, _NO, _NO)
        for first, pairs, factor in ((0, of_logits, queries), (width, own, gradient)):
            transpose(by_query, factor[rows])
            multiply(by_key, pairs, by_query, _NO, _NO)
            transpose(of_keys_values[first:][rows], by_key)
    return of_queries, of_keys_values


@loose_kernel
def _softmax_back(gradient: Floats, weights: Floats, scale: np.float32) -> None:
    sources, count = weights.shape
    expected = np.zeros(count, np.float32)
    for k in range(sources):
        for q in range(count):
            expected[q] += weights[k, q] * gradient[k, q]
    for k in range(sources):
        for q in range(count):
            gradient[k, q] = scale * weights[k, q] * (gradient[k, q] - expected[q])
