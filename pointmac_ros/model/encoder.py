"""The shared encoder E: a trunk, a short tail, and the rule by which the tail adapts.

Adapting only the tail is cheap, because the trunk then runs once for all steps.
"""

import math
from functools import partial
from typing import NamedTuple

import torch
from torch import nn
from torch.func import functional_call
from torch.nn import functional

from pointmac_ros.geometry.neighbours import gather, k_nearest
from pointmac_ros.model.batch import GLOBAL_FEATURES, Scans
from pointmac_ros.model.config import ModelConfig
from pointmac_ros.model.layers import (
    Block,
    FrameReader,
    PositionEmbedding,
    mlp,
    proximity_bias,
    quiet_linear,
)

NEIGHBOURHOOD = 0.1  # a typical radius, in object sizes

# Before meta-training. The norm's vectors move every token at once, and so need the least.
_RATES = {"matrix": 20.0, "bias": 1.0, "gain": 0.2, "shift": 0.2}
_LONGEST = 0.5


class Features(NamedTuple):
    """The trunk's output, for T tokens."""

    scans: Scans
    members: torch.Tensor
    """(B, T, neighbours, 3): the points of each token's neighbourhood."""
    tokens: torch.Tensor
    """(B, T, width)"""
    hidden: torch.Tensor
    """(B, T, width): the input of the tail's linear layer."""

    def first(self, count: int) -> "Features":
        return Features(self.scans.first(count), *(part[:count] for part in self[1:]))


class Trunk(nn.Module):
    """A PointNet on each neighbourhood, then attention between them."""

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.config, width = config, config.width
        self.point = nn.Sequential(nn.Linear(3, 32), nn.ReLU(), nn.Linear(32, 64))
        self.neighbourhood = nn.Linear(64 + 4, width)
        self.position = PositionEmbedding(width)
        self.frame = FrameReader(width) if config.reads_frame else None
        self.context = mlp(GLOBAL_FEATURES + 7, width, width)
        self.blocks = nn.ModuleList(
            Block(width, config.heads) for _ in range(config.encoder_blocks)
        )
        self.hidden = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, width), nn.SiLU())
        self.offset_count = sum(weight.numel() for weight in self.parameters())

    def encode(self, scans: Scans) -> Features:
        centres = scans.points[:, : self.config.tokens]
        members = gather(scans.points, k_nearest(centres, scans.points, self.config.neighbours))
        return Features(scans, members, *self(scans, members))

    def adapted(self, features: Features, offsets: torch.Tensor) -> Features:
        """The same scans again, each with its row of `offsets` added to all of the weights."""
        shared = dict(self.named_parameters())
        parts = offsets.split([weight.numel() for weight in shared.values()], dim=1)
        own = {n: w + p.view(-1, *w.shape) for (n, w), p in zip(shared.items(), parts, strict=True)}
        alone = Scans(*(part[:, None] for part in features.scans)), features.members[:, None]
        tokens, hidden = torch.vmap(partial(functional_call, self))(own, alone)
        return features._replace(tokens=tokens[:, 0], hidden=hidden[:, 0])

    def forward(self, scans: Scans, members: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        count = self.config.tokens
        centres = scans.points[:, :count]
        each = self.point((members - centres[:, :, None]) / NEIGHBOURHOOD).movedim(-1, 1)
        # As `max` over the members, whose forward pass is many times slower on a CPU.
        shapes = functional.max_pool2d(each, (1, self.config.neighbours))[..., 0].mT
        heights = scans.heights(centres)
        context = self.context(
            torch.cat([scans.global_features, 2 * scans.plane, scans.rays.mean(1)], -1)
        )
        tokens = (
            self.neighbourhood(torch.cat([shapes, scans.rays[:, :count], 2 * heights], dim=-1))
            + self.position(centres)
            + context[:, None]
        ).float()
        if self.frame is not None:
            tokens = tokens + self.frame(scans, centres)
        bias = proximity_bias(centres, centres, self.config.heads)
        for block in self.blocks:
            tokens = block(tokens, bias)
        return tokens, self.hidden(tokens)


class Tail(nn.Module):
    """The encoder's last linear layer and its LayerNorm, which every preset that adapts changes."""

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.width = width = config.width
        self.linear = quiet_linear(width, width)
        self.norm = nn.LayerNorm(width)
        self.offset_shape = (width + 3, width)  # the matrix, its bias, and the norm's two vectors
        self.offset_count = (width + 3) * width

    def forward(self, features: Features, offsets: torch.Tensor | None = None) -> torch.Tensor:
        tokens = features.tokens + self.linear(features.hidden)
        if offsets is None:
            return self.norm(tokens)
        weight, bias, gain, shift = offsets.unflatten(1, self.offset_shape).split(
            [self.width, 1, 1, 1], dim=1
        )
        tokens = functional.layer_norm(tokens + features.hidden @ weight + bias, [self.width])
        return tokens * (self.norm.weight + gain) + (self.norm.bias + shift)


class StepRule(nn.Module):
    """Mixes the gradient's rows and its columns (meta-curvature), and keeps the step short."""

    def __init__(self, tail: Tail) -> None:
        super().__init__()
        rows, columns = tail.offset_shape
        self.rows = nn.Parameter(torch.zeros(rows, rows))
        self.columns = nn.Parameter(torch.zeros(columns, columns))
        self.log_rates = nn.Parameter(torch.tensor(list(_RATES.values())).log())
        self.log_longest = nn.Parameter(torch.tensor(math.log(_LONGEST)))

    def rates_by_row(self) -> torch.Tensor:
        rates = self.log_rates.exp()
        return torch.cat([rates[:1].expand(len(self.columns)), rates[1:]])

    def forward(self, gradient: torch.Tensor) -> torch.Tensor:
        step = self.rates_by_row()[:, None] * gradient.unflatten(1, (len(self.rows), -1))
        step = step + self.rows @ step
        step = (step + step @ self.columns).flatten(1)
        return step * (1 + (step / self.log_longest.exp()).square().sum(1, keepdim=True)).rsqrt()
