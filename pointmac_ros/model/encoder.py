"""The shared encoder E: a trunk that is the same for all objects, and a tail that each adapts.

Splitting it so is what makes adaptation cheap: the trunk runs once, and steps repeat the tail.
"""

from typing import NamedTuple

import torch
from torch import nn
from torch.nn import functional

from pointmac_ros.geometry.neighbours import gather, k_nearest
from pointmac_ros.model.batch import FACTS, Scans
from pointmac_ros.model.config import ModelConfig
from pointmac_ros.model.layers import Block, PositionEmbedding, mlp, proximity_bias, quiet_linear

_NEIGHBOURHOOD = 0.1  # a typical radius, in object sizes


class Features(NamedTuple):
    """The trunk's output, for T tokens."""

    centres: torch.Tensor
    """(B, T, 3)"""
    tokens: torch.Tensor
    """(B, T, width)"""
    hidden: torch.Tensor
    """(B, T, width): the input of the tail's linear layer."""

    def first(self, count: int) -> "Features":
        return Features(*(part[:count] for part in self))


class Trunk(nn.Module):
    """A PointNet on each neighbourhood, then attention between them."""

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.config, width = config, config.width
        self.point = nn.Sequential(nn.Linear(3, 32), nn.ReLU(), nn.Linear(32, 64))
        self.neighbourhood = nn.Linear(64 + 4, width)
        self.position = PositionEmbedding(width)
        self.context = mlp(FACTS + 7, width, width)
        self.blocks = nn.ModuleList(
            Block(width, config.heads) for _ in range(config.encoder_blocks)
        )
        self.hidden = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, width), nn.SiLU())

    def forward(self, scans: Scans) -> Features:
        count = self.config.tokens
        centres = scans.points[:, :count]
        members = gather(scans.points, k_nearest(centres, scans.points, self.config.neighbours))
        shapes = self.point((members - centres[:, :, None]) / _NEIGHBOURHOOD).max(2).values
        heights = (centres * scans.plane[:, None, :3]).sum(-1, keepdim=True) + scans.plane[
            :, None, 3:
        ]
        tokens = (
            self.neighbourhood(torch.cat([shapes, scans.rays[:, :count], 2 * heights], dim=-1))
            + self.position(centres)
            + self.context(torch.cat([scans.facts, 2 * scans.plane, scans.rays.mean(1)], -1))[
                :, None
            ]
        ).float()
        bias = proximity_bias(centres, centres, self.config.heads)
        for block in self.blocks:
            tokens = block(tokens, bias)
        return Features(centres, tokens, self.hidden(tokens))


class Tail(nn.Module):
    """The encoder's last linear layer and its LayerNorm: the weights that adaptation changes.

    An object's own weights are the shared ones plus its row of `offsets` (B, offset_count), so a
    frame's objects adapt in one batch and the model is never copied.
    """

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.width = width = config.width
        self.linear = quiet_linear(width, width)
        self.norm = nn.LayerNorm(width)
        self.offset_count = width * (width + 3)

    def forward(self, features: Features, offsets: torch.Tensor | None = None) -> torch.Tensor:
        tokens = features.tokens + self.linear(features.hidden)
        if offsets is None:
            return self.norm(tokens)
        weight, bias, gain, shift = offsets.unflatten(1, (-1, self.width)).split(
            [self.width, 1, 1, 1], dim=1
        )
        tokens = functional.layer_norm(tokens + features.hidden @ weight.mT + bias, [self.width])
        return tokens * (self.norm.weight + gain) + (self.norm.bias + shift)
