"""The tests of `geometry.outliers`. Each gives a mask (B, N), which says nothing of padding."""

import torch
from torch import Tensor

from pointmac_ros.geometry.batched.clouds import (
    Clouds,
    count_near,
    enough_near,
    heights,
    median,
    nearest_rows,
    trimmed_range,
)
from pointmac_ros.geometry.neighbours import gather
from pointmac_ros.geometry.outliers import (
    FLAT_SHARE,
    FLATTEST,
    LEAST_DENSITY,
    RADIUS,
    SAMPLES,
    WIDEST_GAPS,
)


def before_gap(clouds: Clouds) -> Tensor:
    radii = (clouds.points - _geometric_median(clouds.subsample(256))).norm(dim=-1)
    rising = torch.where(clouds.valid, radii, torch.inf).sort().values
    last = (clouds.valid.sum(1, keepdim=True) - 1).clamp(min=0).double()
    gaps, inside = rising.diff(), rising[:, :-1]
    wide = torch.zeros_like(gaps, dtype=torch.bool)
    for share, widest in WIDEST_GAPS.items():
        inner = rising.gather(1, (share * last).ceil().long())
        wide |= (inside >= inner) & (gaps > widest * inner)
    return radii <= torch.where(wide, inside, torch.inf).amin(1, keepdim=True)


def has_neighbours(queries: Clouds, clouds: Clouds) -> Tensor:
    samples, some = clouds.subsample(SAMPLES), queries.subsample(256)
    usual = median(count_near(some.points, samples, RADIUS), some.valid)
    return enough_near(queries, samples, RADIUS, LEAST_DENSITY * usual.double())


def off_support(clouds: Clouds, planes: Tensor, clearance: Tensor, reach: float) -> Tensor:
    """`clearance` is (B, 1). A plane of zeros keeps every point."""
    levels, some = heights(clouds.points, planes), clouds.subsample(256)
    top = trimmed_range(heights(some.points, planes), some.valid, 0.25)[1]
    clearance = torch.minimum(clearance, FLAT_SHARE * top)
    high = levels >= clearance
    side = clouds.where(high & (levels < 2 * clearance)).subsample(512)
    apart = clouds.points - gather(side.points, nearest_rows(clouds.points, side))
    aside = apart.square().sum(-1) - (apart * planes[:, None, :3]).sum(-1).square()
    return high | (top < FLATTEST) | (side.valid[:, :1] & (aside < (reach * clearance).square()))


def _geometric_median(clouds: Clouds) -> Tensor:
    points, valid = clouds
    apart = (points[:, :32, None] - points[:, None]).norm(dim=-1)
    typical, start = median(apart, valid[:, None]).min(1)
    centre, least = gather(points, start), (typical / 10).clamp(min=1e-12)
    for _ in range(5):
        offsets = points - centre
        weights = (valid / (offsets.norm(dim=-1) + least))[..., None]
        centre = centre + (weights * offsets).sum(1, keepdim=True) / weights.sum(1, keepdim=True)
    return centre
