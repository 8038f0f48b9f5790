"""Building blocks. None mixes objects (so no BatchNorm), and none has a data-dependent shape."""

import torch
from torch import nn
from torch.nn import functional

from pointmac_ros.geometry.neighbours import gather, squared_distances
from pointmac_ros.model.batch import CROP_REACH, CROP_SIDE, Scans

OCTAVES = 4

_AXES, _DIAGONALS = [(1, 0), (0, 1), (-1, 0), (0, -1)], [(2, 2), (-2, 2), (-2, -2), (2, -2)]
TAPS = ((0, 0), *_AXES, *_DIAGONALS, *((5 * x, 5 * y) for x, y in _AXES))
"""The cells of the crop that are read, as columns and rows from a position's own."""

SOFT_GAP = 0.2  # object sizes at which a gap's feature is half way to its limit
NEAREST_DEPTH = 0.1  # of the object's distance; keeps what is behind the sensor out of the crop


def mlp(inputs: int, hidden: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(nn.Linear(inputs, hidden), nn.SiLU(), nn.Linear(hidden, outputs))


def quiet_linear(inputs: int, outputs: int) -> nn.Linear:
    """A layer that starts near zero, for corrections to something that is roughly right."""
    layer = nn.Linear(inputs, outputs)
    nn.init.normal_(layer.weight, std=0.02 / inputs**0.5)
    nn.init.zeros_(layer.bias)
    return layer


class PositionEmbedding(nn.Module):
    """Positions (..., 3) and their sines and cosines, mapped to (..., width)."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.project = nn.Linear(3 + 6 * OCTAVES, width)

    def forward(self, positions: torch.Tensor) -> torch.Tensor:
        # Not `exp2`, for which CUDA compiles a kernel at run time and so needs NVRTC.
        phases = torch.stack([positions * 2.0 ** (n + 1) for n in range(OCTAVES)], -1).flatten(-2)
        return self.project(torch.cat([3 * positions, phases.sin(), phases.cos()], dim=-1))


class FrameReader(nn.Module):
    """What the frame shows along the ray through each position, and along the rays round it.

    It starts at zero, so that a network trained without it can go on from where it stood.
    """

    taps: torch.Tensor

    def __init__(self, width: int) -> None:
        super().__init__()
        last = nn.Linear(width // 2, width)
        self.embed = nn.Sequential(nn.Linear(4 * len(TAPS), width // 2), nn.SiLU(), last)
        for weight in last.parameters():
            nn.init.zeros_(weight)
        self.register_buffer("taps", torch.tensor(TAPS), persistent=False)

    def forward(self, scans: Scans, positions: torch.Tensor) -> torch.Tensor:
        """(B, M, width), of positions (B, M, 3)."""
        seen = (positions.detach()[:, :, None] * scans.view[:, None]).sum(-1)
        image = seen[..., :2] / (1 + seen[..., 3:]).clamp(min=NEAREST_DEPTH)
        cells = ((image / CROP_REACH + 1) * (CROP_SIDE / 2)).floor()[:, :, None] + self.taps
        inside = ((cells >= 0) & (cells < CROP_SIDE)).all(-1, keepdim=True)
        column, row = torch.where(inside, cells, 0.0).long().unbind(-1)
        found = gather(scans.crop, row * CROP_SIDE + column)
        gap, kinds = found[..., :1] - seen[:, :, None, 2:3], found[..., 1:] * inside
        features = torch.cat([kinds, kinds * gap / (gap.abs() + SOFT_GAP)], dim=-1)
        return self.embed(features.flatten(2))


def proximity_bias(queries: torch.Tensor, keys: torch.Tensor, heads: int) -> torch.Tensor:
    """Attention logits (B, heads, Q, K) that make each head more short-sighted than the last."""
    distances = squared_distances(queries, keys).sqrt()
    return distances[:, None] * -proximity_slopes(heads, queries.device)[:, None, None]


def proximity_slopes(heads: int, device: torch.device | None = None) -> torch.Tensor:
    return 14 * torch.linspace(0, 1, heads, device=device) ** 2


class Block(nn.Module):
    """A pre-norm transformer block. Tokens attend to each other and, if given, to a memory."""

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.attention_norm = nn.LayerNorm(width)
        self.query = nn.Linear(width, width, bias=False)
        self.key_value = nn.Linear(width, 2 * width, bias=False)
        self.merge = nn.Linear(width, width, bias=False)
        self.feed_norm = nn.LayerNorm(width)
        self.expand = nn.Linear(width, 4 * width, bias=False)
        self.contract = nn.Linear(2 * width, width, bias=False)

    def forward(
        self, tokens: torch.Tensor, bias: torch.Tensor, memory: torch.Tensor | None = None
    ) -> torch.Tensor:
        normed = self.attention_norm(tokens)
        sources = normed if memory is None else torch.cat([normed, memory], dim=1)
        query, key, value = (
            part.unflatten(-1, (self.heads, -1)).transpose(1, 2)
            for part in (self.query(normed), *self.key_value(sources).chunk(2, dim=-1))
        )
        # Written out: at these sizes the fused attention's CPU backward pass is the slower.
        logits = (query * query.shape[-1] ** -0.5) @ key.mT
        attended = (logits + bias.to(logits.dtype)).softmax(-1) @ value
        tokens = tokens + self.merge(attended.transpose(1, 2).flatten(2))
        gate, signal = self.expand(self.feed_norm(tokens)).chunk(2, dim=-1)
        return tokens + self.contract(functional.silu(gate) * signal)
