"""Neighbour searches: fused CPU kernels and their plain torch twins.

Clouds here hold a few thousand points at most, where a vectorised scan beats building a tree.
Queries are (B, Q, 3) and points (B, N, 3); ties go to the lower index.
"""

import numpy as np
import torch

from pointmac_ros.geometry.arrays import Floats, Ints, as_columns, kernel

_MOST_PAIRS = 2**26  # at once; a training batch of the benchmarks' clouds has billions


def gather(values: torch.Tensor, indices: torch.Tensor) -> torch.Tensor:
    """Rows of values (B, N, C) at indices (B, ...), as (B, ..., C)."""
    rows = indices.flatten(1)[..., None].expand(-1, -1, values.shape[-1])
    return values.gather(1, rows).unflatten(1, indices.shape[1:])


def nearest(queries: torch.Tensor, points: torch.Tensor) -> torch.Tensor:
    """The index (B, Q) of each query's nearest point."""
    if queries.is_cpu:
        return torch.from_numpy(_nearest(as_columns(queries), as_columns(points))).long()
    return nearest_torch(queries, points)


def nearest_rows(queries: Floats, points: Floats) -> Ints:
    """`nearest` for one pair of arrays, (Q, 3) and (N, 3)."""
    return nearest(torch.from_numpy(queries)[None], torch.from_numpy(points)[None])[0].numpy()


def k_nearest(queries: torch.Tensor, points: torch.Tensor, k: int) -> torch.Tensor:
    """The indices (B, Q, k) of each query's k nearest points, nearest first."""
    if queries.is_cpu:
        return torch.from_numpy(_k_nearest(as_columns(queries), as_columns(points), k))
    return k_nearest_torch(queries, points, k)


def count_within(queries: torch.Tensor, points: torch.Tensor, radius: float) -> torch.Tensor:
    """How many points (B, Q) lie closer than `radius` to each query."""
    if queries.is_cpu:
        counts = _count_within(as_columns(queries), as_columns(points), radius)
        return torch.from_numpy(counts).long()
    return count_within_torch(queries, points, radius)


def nearest_torch(queries: torch.Tensor, points: torch.Tensor) -> torch.Tensor:
    """The twin of `nearest` for any device."""
    parts = queries.split(max(1, _MOST_PAIRS // (points.shape[0] * points.shape[1])), dim=1)
    return torch.cat([_squared_distances(part, points).argmin(-1) for part in parts], dim=1)


def k_nearest_torch(queries: torch.Tensor, points: torch.Tensor, k: int) -> torch.Tensor:
    """The twin of `k_nearest` for any device."""
    return _squared_distances(queries, points).argsort(dim=-1, stable=True)[..., :k]


def count_within_torch(queries: torch.Tensor, points: torch.Tensor, radius: float) -> torch.Tensor:
    """The twin of `count_within` for any device."""
    return (_squared_distances(queries, points) < radius**2).sum(-1)


def _squared_distances(queries: torch.Tensor, points: torch.Tensor) -> torch.Tensor:
    # Not `cdist`: its matrix product loses the small distances, which are the ones that matter.
    a, b = queries.detach().float()[:, :, None], points.detach().float()[:, None]
    dx, dy, dz = (a[..., axis] - b[..., axis] for axis in range(3))
    return dx * dx + dy * dy + dz * dz


@kernel
def _nearest(queries: Floats, points: Floats) -> Ints:
    batch, _, size = queries.shape
    found = np.zeros((batch, size), np.int32)
    for b in range(batch):
        x, y, z, index = queries[b, 0], queries[b, 1], queries[b, 2], found[b]
        best = np.full(size, np.inf, np.float32)
        # With queries in the inner loop there is no reduction, so it vectorises and stays exact.
        for j in range(points.shape[2]):
            px, py, pz = points[b, 0, j], points[b, 1, j], points[b, 2, j]
            for i in range(size):
                dx, dy, dz = x[i] - px, y[i] - py, z[i] - pz
                distance = dx * dx + dy * dy + dz * dz
                closer = distance < best[i]
                best[i] = min(best[i], distance)
                index[i] = max(index[i], np.int32(j) if closer else np.int32(0))
    return found


@kernel
def _k_nearest(queries: Floats, points: Floats, k: int) -> Ints:
    batch, _, size = points.shape
    found = np.zeros((batch, queries.shape[2], k), np.int64)
    distances, best = np.empty(size, np.float32), np.empty(k, np.float32)
    for b in range(batch):
        x, y, z = points[b, 0], points[b, 1], points[b, 2]
        for i in range(queries.shape[2]):
            qx, qy, qz = queries[b, 0, i], queries[b, 1, i], queries[b, 2, i]
            for j in range(size):
                dx, dy, dz = qx - x[j], qy - y[j], qz - z[j]
                distances[j] = dx * dx + dy * dy + dz * dz
            best[:] = np.inf
            index = found[b, i]
            for j in range(size):
                if distances[j] < best[k - 1]:
                    slot = k - 1
                    while slot > 0 and distances[j] < best[slot - 1]:
                        best[slot], index[slot] = best[slot - 1], index[slot - 1]
                        slot -= 1
                    best[slot], index[slot] = distances[j], j
    return found


@kernel
def _count_within(queries: Floats, points: Floats, radius: float) -> Ints:
    batch, _, size = queries.shape
    counts = np.zeros((batch, size), np.int32)
    limit = np.float32(radius * radius)
    for b in range(batch):
        x, y, z, count = queries[b, 0], queries[b, 1], queries[b, 2], counts[b]
        for j in range(points.shape[2]):
            px, py, pz = points[b, 0, j], points[b, 1, j], points[b, 2, j]
            for i in range(size):
                dx, dy, dz = x[i] - px, y[i] - py, z[i] - pz
                count[i] += np.int32(dx * dx + dy * dy + dz * dz < limit)
    return counts
