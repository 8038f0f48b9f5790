"""Padded clouds: subsets, order statistics and brute-force neighbour searches."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from pointmac_ros.geometry.neighbours import gather
from pointmac_ros.geometry.sampling import GOLDEN

ROUNDING = 2e-6
"""In object sizes: a margin that keeps a bound true in float64."""
_MOST_PAIRS = 2**24  # at once: 64 MB
_FAR = 1e30  # the squared distance to padding


class Clouds(NamedTuple):
    points: Tensor
    """(B, N, 3), finite even where they are padding."""
    valid: Tensor
    """(B, N)"""

    @classmethod
    def whole(cls, points: Tensor) -> "Clouds":
        return cls(points, torch.ones_like(points[..., 0], dtype=torch.bool))

    @classmethod
    def first(cls, points: Tensor, counts: Tensor) -> "Clouds":
        """So many (B, 1) rows of each are valid. The others may hold anything."""
        valid = torch.arange(points.shape[1], device=points.device) < counts
        return cls(torch.where(valid[..., None], points, 0), valid)

    def where(self, kept: Tensor) -> "Clouds":
        return Clouds(self.points, self.valid & kept)

    def subsample(self, count: int) -> "Clouds":
        """The points that `sampling.subsample` takes. Padding repeats the first."""
        order = torch.arange(count, device=self.valid.device)
        totals = self.valid.cumsum(1)
        sizes = totals[:, -1:]
        golden = (order.double() * GOLDEN % 1 * sizes).long()
        valid = order < sizes
        ranks = torch.where(sizes > count, golden, order * valid)
        return Clouds(gather(self.points, _ranked_rows(totals, ranks)), valid)

    def moments(self) -> tuple[Tensor, Tensor]:
        """The mean (B, 1, 3), and the RMS distance (B, 1) from it."""
        # In float64, so that the order of the sums, which varies with B, does not show.
        weights = self.valid.double()
        weights = weights / weights.sum(1, keepdim=True).clamp(min=1)
        centre = (weights[..., None] * self.points).sum(1, keepdim=True)
        variance = (weights * (self.points - centre).square().sum(-1)).sum(1, keepdim=True)
        return centre.float(), variance.sqrt().float()

    def normalised(self) -> "Clouds":
        """Centred, and in object sizes."""
        centre, span = self.moments()
        local = (self.points - centre) / (2 * span).clamp(min=1e-9)[..., None]
        return Clouds(torch.where(self.valid[..., None], local, 0), self.valid)


def true_rows(mask: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """Rising indices (B, count) at which a mask (B, N) is true, and which of them are no padding.

    If there are more than `count`, even strides thin them.
    """
    order, totals = torch.arange(count, device=mask.device), mask.cumsum(1)
    sizes = totals[:, -1:]
    return _ranked_rows(totals, order * sizes.clamp(min=count) // count), order < sizes


def _ranked_rows(totals: Tensor, ranks: Tensor) -> Tensor:
    return torch.searchsorted(totals, ranks, right=True).clamp(max=totals.shape[1] - 1)


def trimmed_range(
    values: Tensor, valid: Tensor, share: float, rounding: Callable[[Tensor], Tensor] = torch.floor
) -> tuple[Tensor, Tensor]:
    """The least and greatest (..., 1) of values (..., N), less that share on each side."""
    last = (valid.sum(-1, keepdim=True) - 1).clamp(min=0)
    skip = torch.minimum(rounding((last + 1).double() * share).long(), last // 2)
    ranks = torch.cat([skip, last - skip], dim=-1).expand(*values.shape[:-1], 2)
    ends = torch.where(valid, values, torch.inf).sort().values.gather(-1, ranks)
    return ends[..., :1], ends[..., 1:]


def median(values: Tensor, valid: Tensor) -> Tensor:
    low, high = trimmed_range(values, valid, 0.5)
    return (low + high) / 2


def heights(points: Tensor, planes: Tensor) -> Tensor:
    """Of points (B, N, 3) above planes (B, 4)."""
    return (points * planes[:, None, :3]).sum(-1) + planes[:, 3:]


def nearest_rows(queries: Tensor, clouds: Clouds) -> Tensor:
    """For each of queries (B, Q, 3), the row of the nearest valid point."""
    return reduce_distances(queries, clouds, lambda squared: squared.argmin(-1))


def count_near(queries: Tensor, clouds: Clouds, radius: Tensor | float) -> Tensor:
    """How many valid points lie closer than `radius`, one or (B, 1, 1), to each query."""
    limit = radius * radius
    return reduce_distances(queries, clouds, lambda squared: squared.lt_(limit).sum(-1))


def enough_near(queries: Clouds, clouds: Clouds, radius: float, enough: Tensor) -> Tensor:
    """Whether `count_near` reaches `enough` (B, 1), where few queries fall short.

    It counts in full only for the quarter that have the fewest of every eighth point near them.
    """
    rough = count_near(queries.points, Clouds(*(part[:, ::8] for part in clouds)), radius)
    order = torch.where(queries.valid, rough, torch.inf).sort(stable=True).indices
    doubtful = order[:, : order.shape[1] // 4]
    counts = count_near(gather(queries.points, doubtful), clouds, radius)
    return torch.ones_like(queries.valid).scatter_(1, doubtful, counts >= enough)


def reduce_distances(queries: Tensor, clouds: Clouds, reduce: Callable[[Tensor], Tensor]) -> Tensor:
    """`reduce` takes the squared distances (B, some queries, N) to (B, some queries)."""
    left, right = distance_factors(queries)[0], distance_factors(clouds.points)[1]
    right[..., -1].masked_fill_(~clouds.valid, _FAR)
    parts = left.split(max(_MOST_PAIRS // clouds.valid.numel(), 1), dim=1)
    return torch.cat([reduce(part @ right.mT) for part in parts], dim=1)


def distance_factors(points: Tensor) -> tuple[Tensor, Tensor]:
    """Two (B, N, 5). One cloud's first times another's second gives their squared distances.

    A product writes the pairs to memory once, where differences would write them many times. Its
    sums nearly cancel, so it must not run in TF32.
    """
    squared = points.square().sum(-1, keepdim=True)
    ones = torch.ones_like(squared)
    return torch.cat([points, squared, ones], -1), torch.cat([-2 * points, ones, squared], -1)
