"""A transformer block, as one kernel each way: Python between its layers would hold the GIL."""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from pointmac_ros.geometry.arrays import Floats
from pointmac_ros.geometry.compiling import kernel
from pointmac_ros.model import layers
from pointmac_ros.model.fused.activations import gated, gated_back
from pointmac_ros.model.fused.arranging import accumulate, beside
from pointmac_ros.model.fused.attention import attend, attend_back
from pointmac_ros.model.fused.matrices import NOTHING, matrix_of, product, times
from pointmac_ros.model.fused.norms import normalised, normalised_back

_Matrices = tuple[Floats, ...]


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
