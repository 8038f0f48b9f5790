"""Building blocks. None mixes objects (so no BatchNorm), and none has a data-dependent shape."""

import torch
from torch import nn
from torch.nn import functional

OCTAVES = 4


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
        frequencies = torch.arange(1, OCTAVES + 1, device=positions.device).exp2()
        phases = (positions[..., None] * frequencies).flatten(-2)
        return self.project(torch.cat([3 * positions, phases.sin(), phases.cos()], dim=-1))


def proximity_bias(queries: torch.Tensor, keys: torch.Tensor, heads: int) -> torch.Tensor:
    """Attention logits (B, heads, Q, K) that make each head more short-sighted than the last."""
    # The matrix-product form turns a zero distance into rounding noise, which attention amplifies.
    distances = torch.cdist(
        queries.detach(), keys.detach(), compute_mode="donot_use_mm_for_euclid_dist"
    )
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
