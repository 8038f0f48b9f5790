"""Voxel and farthest-point downsampling, in few kernels."""

import math

import torch
from torch import Tensor
from torch.nn import functional

from pointmac_ros.geometry.batched.clouds import Clouds, distance_factors, true_rows
from pointmac_ros.geometry.neighbours import gather
from pointmac_ros.geometry.sampling import GRID_SHIFT

_CELL_SIZES = 3  # tried in turn
_SLOTS_A_CELL = 64  # in the hash table. Cells that collide count as one, which loses under 1%.

SINGLE_PICKS = 64
_GROWTH = 0.25  # after those, a round adds this share of the picks so far
_CANDIDATES = 512
_RADIUS = 2000  # whole coordinates within it have squared distances that float32 holds exactly


def voxel_downsample(clouds: Clouds, limit: int) -> tuple[Tensor, Tensor]:
    """As `sampling.voxel_downsample`: rising rows (B, limit), and which of them are no padding."""
    cell = torch.full_like(clouds.points[:, :1, 0], 1.4 / math.sqrt(limit))
    bits = math.ceil(math.log2(_SLOTS_A_CELL * limit))
    kept = _first_in_each_cell(clouds, cell, bits)
    for _ in range(_CELL_SIZES - 1):
        share = kept.sum(1, keepdim=True).clamp(min=1) / limit
        cell = torch.where((share > 0.5) & (share <= 1), cell, 1.1 * cell * share.sqrt())
        kept = _first_in_each_cell(clouds, cell, bits)
    few = clouds.valid.sum(1, keepdim=True) <= limit
    return true_rows(torch.where(few, clouds.valid, kept), limit)


def _first_in_each_cell(clouds: Clouds, cell: Tensor, bits: int) -> Tensor:
    points, valid = clouds
    cells = (points / cell[..., None] + GRID_SHIFT).floor().long()
    keys = torch.add(cells[..., 2], cells[..., 1].add(cells[..., 0], alpha=2**21), alpha=2**21)
    slots = (keys * 0x2545F4914F6CDD1D >> 64 - bits) & (2**bits - 1)
    rows = torch.arange(valid.shape[1], device=valid.device, dtype=torch.int32)
    # Padding has slots of its own, since many writes to one slot would queue.
    slots = torch.where(valid, slots, 2**bits + rows)
    table = rows.new_full((len(valid), 2**bits + len(rows)), len(rows))
    table.scatter_reduce_(1, slots, rows.expand_as(slots), "amin")
    return valid & (table.gather(1, slots) == rows)


def farthest_points(clouds: Clouds, count: int) -> tuple[Tensor, Tensor]:
    """Rows (B, count), from the point farthest from the mean, and which of them are new points.

    The first `SINGLE_PICKS` are farthest points. Later rounds take several at once, which is
    nearly as even and needs a tenth of the kernels.
    """
    spare = -clouds.valid.shape[1] % _CANDIDATES
    points, valid = clouds.normalised()
    # With exact distances no pick depends on how a product is summed, and a repeat's gap is 0.
    points = points * (_RADIUS / points.norm(dim=-1).amax(1).clamp(min=1e-9))[:, None, None]
    left, right = distance_factors(functional.pad(points.round(), (0, 0, 0, spare)))
    columns = right.mT.contiguous()
    gaps = functional.pad(torch.where(valid, torch.inf, -1.0), (0, spare), value=-1.0)

    rows = [torch.minimum(gaps, right[..., -1]).argmax(1, keepdim=True)]
    widths, picked = [gaps.gather(1, rows[0])], 1
    while picked < count:
        squared = gather(left, rows[-1]) @ columns
        gaps = torch.minimum(gaps, squared[:, 0] if squared.shape[1] == 1 else squared.amin(1))
        if picked < SINGLE_PICKS:
            width, row = gaps.max(1, keepdim=True)
        else:
            wanted = min(int(_GROWTH * picked), count - picked, _CANDIDATES // 4)
            width, row = _far_apart(gaps, left, right, wanted)
        rows.append(row)
        widths.append(width)
        picked += row.shape[1]
    return torch.cat(rows, dim=1), torch.cat(widths, dim=1) > 0


def _far_apart(gaps: Tensor, left: Tensor, right: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """The gaps and rows (B, count) of points that lie far from the picks and from each other.

    The widest gaps crowd into a few holes. So each candidate is ranked by the gap that it would
    have left if all the better candidates were picked.
    """
    widths, strides = gaps.unflatten(1, (-1, _CANDIDATES)).max(1)
    widths, groups = widths.sort(descending=True, stable=True)
    rows = groups.add(strides.gather(1, groups), alpha=_CANDIDATES)
    not_better = gaps.new_full((_CANDIDATES, _CANDIDATES), 1e30).triu()
    apart = torch.baddbmm(not_better, gather(left, rows), gather(right, rows).mT).amin(-1)
    widths, best = torch.minimum(widths, apart).sort(descending=True, stable=True)
    return widths[:, :count], rows.gather(1, best[:, :count])
