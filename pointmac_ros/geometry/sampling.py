"""Farthest-point sampling: a fused CPU kernel and its plain torch twin."""

import numpy as np
import torch

from pointmac_ros.geometry.arrays import Floats, Ints, as_columns, kernel


def farthest_points(points: torch.Tensor, count: int, from_first: bool = False) -> torch.Tensor:
    """Indices (B, count) into points (B, N, 3), starting at the point farthest from the origin.

    Every prefix of the result is an even sample itself. With fewer than `count` distinct points,
    the tail repeats index 0. `from_first` starts at index 0 instead, as the benchmarks do.
    """
    if points.is_cpu:
        return torch.from_numpy(_farthest_points(as_columns(points), count, from_first))
    return farthest_points_torch(points, count, from_first)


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
def _farthest_points(clouds: Floats, count: int, from_first: bool) -> Ints:
    batch, _, size = clouds.shape
    chosen = np.empty((batch, count), np.int64)
    gap = np.empty(size, np.float32)
    # Non-negative floats sort like their bits, and only integer reductions vectorise exactly.
    bits = gap.view(np.int32)
    for b in range(batch):
        x, y, z = clouds[b, 0], clouds[b, 1], clouds[b, 2]
        for i in range(size):
            gap[i] = x[i] * x[i] + y[i] * y[i] + z[i] * z[i]
        for k in range(count):
            newest = 0 if from_first and k == 0 else _first_largest(bits)
            chosen[b, k] = newest
            if k == 0:
                gap[:] = np.inf
            px, py, pz = x[newest], y[newest], z[newest]
            for i in range(size):
                dx, dy, dz = x[i] - px, y[i] - py, z[i] - pz
                gap[i] = min(gap[i], dx * dx + dy * dy + dz * dz)
    return chosen


@kernel
def _first_largest(values: Ints) -> int:
    largest = values[0]
    for i in range(len(values)):
        largest = max(largest, values[i])
    end = first = np.int32(len(values))
    for i in range(len(values)):
        first = min(first, np.int32(i) if values[i] == largest else end)
    return int(first)
