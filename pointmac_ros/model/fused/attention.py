"""Multi-head attention. Weights are (keys, queries), so a softmax runs down the rows."""

import numpy as np

from pointmac_ros.geometry.arrays import Floats
from pointmac_ros.geometry.compiling import loose_kernel
from pointmac_ros.model.fused.activations import exp
from pointmac_ros.model.fused.arranging import transpose
from pointmac_ros.model.fused.matrices import matrix, multiply

# As values rather than literals, each of which Numba would compile `multiply` for.
_YES, _NO = np.bool_(True), np.bool_(False)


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
