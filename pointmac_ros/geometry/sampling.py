"""Farthest-point sampling: a fused CPU kernel and its plain torch twin."""

import numpy as np
import torch

from pointmac_ros.geometry.arrays import Floats, Ints, as_columns
from pointmac_ros.geometry.compiling import kernel

# Gaps are kept as bits, by which floats that are not negative sort: integer maxima vectorise.
_INFINITE = np.float32(np.inf).view(np.int32)
_STRETCH = 256  # points whose widest gap is noted, so that only one stretch is searched for it


def farthest_points(points: torch.Tensor, count: int, from_first: bool = False) -> torch.Tensor:
    """Indices (B, count) into points (B, N, 3), starting at the point farthest from the origin.

    Every prefix of the result is an even sample itself. With fewer than `count` distinct points,
    the tail repeats index 0. `from_first` starts at index 0 instead, as the benchmarks do.
    """
    if not points.is_cpu:
        return farthest_points_torch(points, count, from_first)
    found = [farthest_columns(cloud, count, from_first) for cloud in as_columns(points)]
    return torch.from_numpy(np.array(found))


def farthest_points_torch(
    points: torch.Tensor, count: int, from_first: bool = False
) -> torch.Tensor:
    """The twin of `farthest_points` for any device."""
    chosen = [points.square().sum(-1).argmax(1) * (not from_first)]
    gap = torch.full_like(points[..., 0], torch.inf)
    for _ in range(count - 1):
        newest = points.take_along_dim(chosen[-1][:, None, None], dim=1)
        gap = torch.minimum(gap, (points - newest).square().sum(-1))
        chosen.append(gap.argmax(1))
    return torch.stack(chosen, dim=1)


@kernel
def farthest_columns(cloud: Floats, count: int, from_first: bool) -> Ints:
    """`farthest_points` for one cloud, float32 (3, N)."""
    chosen, gaps = np.zeros(count, np.int64), np.full(cloud.shape[1], _INFINITE, np.int32)
    if not from_first:
        chosen[0] = _narrow(gaps.copy(), cloud, np.float32(0), np.float32(0), np.float32(0))
    for k in range(1, count):
        newest = chosen[k - 1]
        chosen[k] = _narrow(gaps, cloud, cloud[0, newest], cloud[1, newest], cloud[2, newest])
    return chosen


@kernel
def _narrow(gaps: Ints, cloud: Floats, px: np.float32, py: np.float32, pz: np.float32) -> int:
    """Lower each gap to its squared distance from a new point, and find the first widest."""
    widest, where = np.int32(-1), 0
    for start in range(0, len(gaps), _STRETCH):
        part, widest_here = slice(start, start + _STRETCH), np.int32(0)
        x, y, z, own = cloud[0][part], cloud[1][part], cloud[2][part], gaps[part]
        for i in range(len(own)):
            dx, dy, dz = x[i] - px, y[i] - py, z[i] - pz
            own[i] = gap = min(own[i], np.float32(dx * dx + dy * dy + dz * dz).view(np.int32))
            widest_here = max(widest_here, gap)
        if widest_here > widest:
            widest, where = widest_here, start
    while gaps[where] < widest:
        where += 1
    return where
