"""Tight upright boxes. Points are in object sizes."""

import math

import torch
from torch import Tensor

from pointmac_ros.geometry.batched.clouds import ROUNDING, Clouds, trimmed_range
from pointmac_ros.geometry.boxes import FRINGE, PADDING, SAMPLES, STRAYS


def upright_box(measured: Clouds, inferred: Clouds) -> Tensor:
    """(B, 7): yaw, then the lower and upper sides, as `tight_axes` and `box_along` find them."""
    points, valid = (torch.cat(pair, dim=1) for pair in zip(measured, inferred, strict=True))
    yaw = _tightest_yaw(Clouds(points, valid))
    (x, y, z), cos, sin = points.unbind(-1), yaw.cos(), yaw.sin()
    along = torch.stack([cos * x + sin * y, cos * y - sin * x, z], dim=1)
    seen, unseen = along.tensor_split([measured.valid.shape[1]], dim=-1)
    fringe = torch.cat(trimmed_range(unseen, inferred.valid[:, None], FRINGE, torch.round), dim=-1)
    inside = torch.cat([measured.valid, inferred.valid.any(1, keepdim=True).expand(-1, 2)], dim=1)
    extremes, inside = torch.cat([seen, fringe], dim=-1), inside[:, None]
    low = torch.where(inside, extremes, torch.inf).amin(-1) - ROUNDING
    high = torch.where(inside, extremes, -torch.inf).amax(-1) + ROUNDING
    return torch.cat([yaw, low, high], dim=1)


def _tightest_yaw(clouds: Clouds) -> Tensor:
    points, valid = clouds.subsample(SAMPLES)
    x, y = points[:, None, :, 0], points[:, None, :, 1]
    trials, yaw = torch.arange(-7, 8, device=x.device) / 7.5, torch.zeros_like(x[..., 0])
    for spread in (45, 3.5):
        turns = yaw + math.radians(spread) * trials
        both = torch.cat([turns, turns + math.pi / 2], dim=1)[..., None]
        low, high = trimmed_range(both.cos() * x + both.sin() * y, valid[:, None], STRAYS)
        length, width = (high - low + PADDING)[..., 0].chunk(2, dim=1)
        best = (length * width).argmin(1, keepdim=True)
        yaw = turns.gather(1, best)
    return yaw + math.pi / 2 * (width > length).gather(1, best)
