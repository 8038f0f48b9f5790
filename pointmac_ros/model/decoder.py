"""The decoder D, coarse to fine: anchors over the whole object, then curved patches around them.

A patch is a quadratic map of the unit square. Unlike free points, patches cannot scatter into a
haze, and they can be sampled as densely as the caller likes.
"""

import math
from typing import NamedTuple

import torch
from torch import nn
from torch.nn import functional

from pointmac_ros.geometry.neighbours import gather
from pointmac_ros.geometry.sampling import GOLDEN
from pointmac_ros.model.batch import Scans, Surface
from pointmac_ros.model.config import ModelConfig
from pointmac_ros.model.layers import (
    Block,
    FrameReader,
    PositionEmbedding,
    mlp,
    proximity_bias,
    quiet_linear,
)

TERMS = 6  # 1, u, v, uv, u², v²
CHANNELS = 7  # position, normal, log uncertainty
REACH = 0.1  # of a correction or a patch, in object sizes
TYPICAL_ERROR, WIDEST_LOG_ERROR = 0.02, 6
SUREST = 0.3  # of the typical error; a patch gains few samples by being surer than that


class Patches(NamedTuple):
    coefficients: torch.Tensor
    """(B, patches, terms, channels)"""
    anchors: torch.Tensor
    """(B, stages, anchors, 3): where the anchors stood before and after each block."""

    @property
    def centres(self) -> torch.Tensor:
        return self.coefficients[:, :, 0, :3]

    def sample(self, count: int, shift: torch.Tensor | float = 0.5) -> Surface:
        """At least `count` points, on a lattice that `shift` (2,) slides over each patch."""
        each = math.ceil(count / self.coefficients.shape[1])
        terms = lattice_terms(each, shift, self.coefficients.device)
        return _surface((terms @ self.coefficients).flatten(1, 2))

    def sample_by_certainty(self, count: int) -> Surface:
        """`count` points, densest where the surface is known closely enough to deserve them.

        The patches are laid side by side, each as wide as it is sure, under one Fibonacci lattice.
        So the points move smoothly as the widths change, and rounding hardly shows.
        """
        widths = 1 / (SUREST + _error(self.coefficients[:, :, 0, -1].double()))
        ends = widths.cumsum(1)
        index = torch.arange(count, dtype=torch.float64, device=ends.device)
        along = (index + 0.5) / count * ends[:, -1:]
        patches = torch.searchsorted(ends, along, right=True).clamp(max=ends.shape[1] - 1)
        u = 1 - (ends.gather(1, patches) - along) / widths.gather(1, patches)
        terms = _monomials(torch.stack([u, (index * GOLDEN % 1).expand_as(u)], dim=-1).float())
        own = gather(self.coefficients.flatten(2), patches).unflatten(2, (TERMS, CHANNELS))
        return _surface((terms[..., None] * own).sum(2))


def _surface(channels: torch.Tensor) -> Surface:
    points, normals, log_error = channels.split(3, dim=-1)
    uncertainty = TYPICAL_ERROR * _error(log_error[..., 0])
    return Surface(points, functional.normalize(normals, dim=-1), uncertainty)


def _error(log_error: torch.Tensor) -> torch.Tensor:
    return log_error.clamp(-WIDEST_LOG_ERROR, WIDEST_LOG_ERROR).exp()


def lattice_terms(count: int, shift: torch.Tensor | float, device: torch.device) -> torch.Tensor:
    """(count, terms): the monomials at evenly spread places of the square."""
    index = torch.arange(count, device=device)[:, None]
    lattice = torch.cat([index / count, index * GOLDEN], dim=1)
    return _monomials((lattice + shift / count) % 1)


def _monomials(places: torch.Tensor) -> torch.Tensor:
    """(..., terms), at places (..., 2) of the unit square."""
    u, v = (2 * places - 1).unbind(-1)
    return torch.stack([torch.ones_like(u), u, v, u * v, u * u - 1 / 3, v * v - 1 / 3], dim=-1)


class Decoder(nn.Module):
    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.config, width, depth = config, config.width, config.decoder_blocks
        self.code = nn.Sequential(nn.Linear(2 * width, 2 * width), nn.SiLU())
        self.place = quiet_linear(2 * width, 3 * config.anchors)
        self.brief = nn.Linear(2 * width, width)
        self.start = nn.Parameter(0.4 * functional.normalize(torch.randn(config.anchors, 3), dim=1))
        self.queries = nn.Parameter(0.2 * torch.randn(config.anchors, width))
        self.positions = nn.ModuleList(PositionEmbedding(width) for _ in range(depth + 1))
        self.frame = FrameReader(width) if config.reads_frame else None
        self.blocks = nn.ModuleList(Block(width, config.heads) for _ in range(depth))
        self.moves = nn.ModuleList(quiet_linear(width, 3) for _ in range(depth))
        self.norm = nn.LayerNorm(width)
        self.unfold = mlp(width, 2 * width, config.patches_per_anchor * TERMS * CHANNELS)

    def forward(self, scans: Scans, tokens: torch.Tensor) -> Patches:
        def located(queries: torch.Tensor, position: nn.Module) -> torch.Tensor:
            queries = queries + position(anchors[-1].detach())
            return queries if self.frame is None else queries + self.frame(scans, anchors[-1])

        centres = scans.points[:, : tokens.shape[1]]
        code = self.code(torch.cat([tokens.max(1).values, tokens.mean(1)], dim=-1))
        anchors = [self.start + self.place(code).unflatten(1, (-1, 3))]
        queries = self.queries + self.brief(code)[:, None]
        for position, block, move in zip(self.positions, self.blocks, self.moves, strict=False):
            here = anchors[-1]
            bias = proximity_bias(here, torch.cat([here, centres], dim=1), self.config.heads)
            queries = block(located(queries, position), bias, tokens)
            anchors.append(here + REACH * move(queries).float())
        raw = self.unfold(self.norm(located(queries, self.positions[-1])))
        shape, rest = raw.float().unflatten(-1, (-1, TERMS, CHANNELS)).split([3, 4], dim=-1)
        origin = functional.pad(anchors[-1][:, :, None, None], (0, 0, 0, TERMS - 1))
        coefficients = torch.cat([origin + REACH * shape, rest], dim=-1).flatten(1, 2)
        return Patches(coefficients, torch.stack(anchors, dim=1))
