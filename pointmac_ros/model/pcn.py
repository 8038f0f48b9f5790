"""The baseline: PCN (Yuan et al., 2018), with its published layer widths. It does not adapt."""

import math
from itertools import pairwise
from typing import NamedTuple

import torch
from torch import nn
from torch.nn import functional

from pointmac_ros.model.batch import Scans, Surface
from pointmac_ros.model.config import ModelConfig
from pointmac_ros.model.decoder import TERMS, WIDEST_LOG_ERROR

_CODE, _COARSE, _GRID, _SPAN = 1024, 1024, 4, 0.05


def _layers(*widths: int) -> nn.Sequential:
    layers = [layer for a, b in pairwise(widths) for layer in (nn.Linear(a, b), nn.ReLU())]
    return nn.Sequential(*layers[:-1])


class Conditioned(nn.Module):
    """Layers on each point joined with its object's code, which is projected only once."""

    def __init__(self, inputs: int, code: int, *widths: int) -> None:
        super().__init__()
        self.point, self.code = nn.Linear(inputs, widths[0]), nn.Linear(code, widths[0], bias=False)
        self.rest = _layers(*widths)

    def forward(self, points: torch.Tensor, code: torch.Tensor) -> torch.Tensor:
        return self.rest((self.point(points) + self.code(code)[:, None]).relu())


class Folds(NamedTuple):
    """Coarse points (B, 1024, 3), each to be unfolded into a small grid."""

    coarse: torch.Tensor
    code: torch.Tensor
    fold: nn.Module

    @property
    def coefficients(self) -> torch.Tensor:
        """As `Patches` would hold them: each a single point, with no uncertainty to speak of."""
        points = functional.pad(self.sample(2 * _COARSE).points, (0, 3))
        constants = functional.pad(points, (0, 1), value=-WIDEST_LOG_ERROR)
        return functional.pad(constants[:, :, None], (0, 0, 0, TERMS - 1))

    def sample(self, count: int, shift: torch.Tensor | float = 0.0) -> Surface:
        """The whole 4 x 4 grid at 16,384 points; for fewer, cells of it that `shift` chooses.

        PCN predicts neither normals nor uncertainty, so both are zero.
        """
        device, each = self.coarse.device, math.ceil(count / _COARSE)
        ticks = torch.linspace(-_SPAN, _SPAN, _GRID, device=device)
        first = torch.as_tensor(shift, device=device).sum().long()
        cells = (7 * torch.arange(each * _COARSE, device=device) + first) % _GRID**2
        grid = torch.cartesian_prod(ticks, ticks)[cells].expand(len(self.code), -1, -1)
        centres = self.coarse.repeat_interleave(each, dim=1)
        points = centres + self.fold(torch.cat([grid, centres], dim=-1), self.code).float()
        return Surface(points, torch.zeros_like(points), torch.zeros_like(points[..., 0]))


class PCN(nn.Module):
    offset_count = 0

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.config = config
        self.local = _layers(3, 128, 256)
        self.informed = Conditioned(256, 256, 512, _CODE)
        self.coarse = _layers(_CODE, 1024, 1024, 3 * _COARSE)
        self.fold = Conditioned(5, _CODE, 512, 512, 3)

    def forward(self, scans: Scans) -> Folds:
        local = self.local(scans.points)
        code = self.informed(local, local.max(1).values).max(1).values
        return Folds(self.coarse(code).float().unflatten(1, (-1, 3)), code, self.fold)
