"""The heading of a tight upright box."""

import math

import torch
from torch import Tensor

from pointmac_ros.geometry.batched.clouds import Clouds, trimmed_range
from pointmac_ros.geometry.boxes import PADDING, SAMPLES, STRAYS


def tightest_yaw(clouds: Clouds) -> Tensor:
    """(B, 1): the turn about z that `boxes.tight_axes` finds. Points are in object sizes."""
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
