"""The network's neighbour searches: fused CPU kernels and their plain torch twins.

Clouds here hold a few hundred points, where a vectorised scan beats any index.
Queries are (B, Q, 3) and points (B, N, 3); ties go to the lower index.
"""

import numpy as np
import torch

from pointmac_ros.geometry.arrays import Floats, Ints, as_columns
from pointmac_ros.geometry.compiling import kernel

_MOST_PAIRS = 2**26  # at once; a training batch of the benchmarks' clouds has billions


def gather(values: torch.Tensor, indices: torch.Tensor) -> torch.Tensor:
    """Rows of values (B, N, C) at indices (B, ...), as (B, ..., C)."""
    rows = indices.flatten(1)[..., None].expand(-1, -1, values.shape[-1])
    return values.gather(1, rows).unflatten(1, indices.shape[1:])


def nearest(queries: torch.Tensor, points: torch.Tensor) -> torch.Tensor:
    """The index (B, Q) of each query's nearest point."""
    if not queries.is_cpu:
        return nearest_torch(queries, points)
    found = map(nearest_columns, as_columns(queries), as_columns(points))
    return torch.from_numpy(np.array(list(found), np.int64))


def k_nearest(queries: torch.Tensor, points: torch.Tensor, k: int) -> torch.Tensor:
    """The indices (B, Q, k) of each query's k nearest points, nearest first."""
    if not queries.is_cpu:
        return k_nearest_torch(queries, points, k)
    pairs = zip(as_columns(queries), as_columns(points), strict=True)
    return torch.from_numpy(np.array([k_nearest_columns(*pair, k) for pair in pairs]))


def nearest_torch(queries: torch.Tensor, points: torch.Tensor) -> torch.Tensor:
    """The twin of `nearest` for any device."""
    parts = queries.split(max(1, _MOST_PAIRS // (points.shape[0] * points.shape[1])), dim=1)
    return torch.cat([squared_distances(part, points).argmin(-1) for part in parts], dim=1)


def k_nearest_torch(queries: torch.Tensor, points: torch.Tensor, k: int) -> torch.Tensor:
    """The twin of `k_nearest` for any device."""
    return squared_distances(queries, points).argsort(dim=-1, stable=True)[..., :k]


def squared_distances(queries: torch.Tensor, points: torch.Tensor) -> torch.Tensor:
    # Not `cdist`: with matrix products it loses the small distances, and without them it is
    # slow on CUDA.
    a, b = queries.detach().float()[:, :, None], points.detach().float()[:, None]
    dx, dy, dz = (a[..., axis] - b[..., axis] for axis in range(3))
    return dx * dx + dy * dy + dz * dz


@kernel
def nearest_columns(queries: Floats, points: Floats) -> Ints:
    """`nearest` for one object, from float32 (3, Q) and (3, N)."""
    x, y, z = queries[0], queries[1], queries[2]
    best, found = np.full(len(x), np.inf, np.float32), np.zeros(len(x), np.int32)
    # With queries in the inner loop there is no reduction, so it vectorises and stays exact.
    for j in range(points.shape[1]):
        px, py, pz = points[0, j], points[1, j], points[2, j]
        for i in range(len(x)):
            dx, dy, dz = x[i] - px, y[i] - py, z[i] - pz
            distance = dx * dx + dy * dy + dz * dz
            closer = distance < best[i]
            best[i] = min(best[i], distance)
            found[i] = max(found[i], np.int32(j) if closer else np.int32(0))
    return found


@kernel
def k_nearest_columns(queries: Floats, points: Floats, k: int) -> Ints:
    """`k_nearest` for one object, from float32 (3, Q) and (3, N)."""
    x, y, z = points[0], points[1], points[2]
    found = np.zeros((queries.shape[1], k), np.int64)
    distances, best = np.empty(len(x), np.float32), np.empty(k, np.float32)
    for i in range(queries.shape[1]):
        qx, qy, qz = queries[0, i], queries[1, i], queries[2, i]
        for j in range(len(x)):
            dx, dy, dz = qx - x[j], qy - y[j], qz - z[j]
            distances[j] = dx * dx + dy * dy + dz * dz
        best[:] = worst = np.float32(np.inf)
        for j in range(len(x)):
            if distances[j] < worst:
                slot = k - 1
                while slot > 0 and distances[j] < best[slot - 1]:
                    best[slot], found[i, slot] = best[slot - 1], found[i, slot - 1]
                    slot -= 1
                best[slot], found[i, slot] = distances[j], j
                worst = best[k - 1]
    return found


def distance_to(queries: torch.Tensor, points: torch.Tensor) -> torch.Tensor:
    """The distance (B, Q) from each of queries (B, Q, 3) to the nearest of points (B, N, 3)."""
    return (queries - gather(points, nearest(queries, points))).norm(dim=-1)


def chamfer(a: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
    """CD-l1 (B,): the mean Euclidean distance to the other cloud, averaged over both directions."""
    return (distance_to(a, b).mean(1) + distance_to(b, a).mean(1)) / 2
