"""The Bi-Aux units: two tasks that need no ground truth, and so can be solved at test time."""

from functools import lru_cache
from typing import NamedTuple

import torch
from torch import nn

from pointmac_ros.geometry.neighbours import chamfer
from pointmac_ros.model.config import ModelConfig
from pointmac_ros.model.layers import Block, mlp

_MASK_RATE = 0.3
UPSAMPLING = 4
DENOISING_REACH = 0.1  # in object sizes
_FOLD_SIDE = 12


class Corruption(NamedTuple):
    """One draw of the units' randomness. It is shared by a batch, and by all of its steps."""

    mask: torch.Tensor
    """(2N, 2N) attention logits: zero, or -inf where a pair is masked."""
    noise: torch.Tensor
    """(points, 3)"""

    @classmethod
    def draw(cls, config: ModelConfig, seed: int, device: torch.device) -> "Corruption":
        generator = torch.Generator().manual_seed(seed)  # on the CPU, so that devices agree
        side = 2 * config.aux_tokens
        masked = (torch.rand(side, side, generator=generator) < _MASK_RATE).fill_diagonal_(False)
        sigma = torch.empty(config.points, 1).uniform_(0.001, 0.005, generator=generator)
        noise = (sigma * torch.randn(config.points, 3, generator=generator)).clamp(-0.02, 0.02)
        return cls(torch.where(masked, -torch.inf, 0.0).to(device), noise.to(device))

    @staticmethod
    @lru_cache(maxsize=8)
    def fixed(config: ModelConfig, device: torch.device) -> "Corruption":
        """The draw used at test time."""
        with torch.inference_mode(False):  # it outlives its first caller's mode
            return Corruption.draw(config, 0, device)


class TokenSynergyIntegrator(nn.Module):
    """Spreads the encoder's pooled feature over the N tokens that both units read."""

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.width = width = config.aux_width
        # The paper has BatchNorm here, which would let a frame's objects affect each other.
        self.spread = nn.Sequential(
            nn.Linear(config.width, 2 * width),
            nn.LayerNorm(2 * width),
            nn.ReLU(),
            nn.Linear(2 * width, config.aux_tokens * width),
        )

    def forward(self, tokens: torch.Tensor) -> torch.Tensor:
        return self.spread(tokens.max(1).values).unflatten(1, (-1, self.width))


class MaskedReconstruction(nn.Module):
    """Rebuilds the scan from masked attention over the shared tokens and the scan's centroids."""

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        width = config.aux_width
        self.position = mlp(3, width, width)
        self.block = Block(width, config.heads)
        self.folds = nn.ModuleList([_Fold(2, width), _Fold(3, width)])

    def forward(
        self, shared: torch.Tensor, points: torch.Tensor, mask: torch.Tensor
    ) -> torch.Tensor:
        centroids = self.position(3 * points[:, : shared.shape[1]])
        code = self.block(torch.cat([shared, centroids], dim=1).float(), mask).max(1).values
        sheet = flat_sheet(points.device)
        for fold in self.folds:
            sheet = fold(sheet, code)
        return sheet.float() / 3


def flat_sheet(device: torch.device) -> torch.Tensor:
    ticks = torch.linspace(-1, 1, _FOLD_SIDE, device=device)
    return torch.cartesian_prod(ticks, ticks)


class _Fold(nn.Module):
    """A FoldingNet stage. The code is projected once an object, not once a point."""

    def __init__(self, inputs: int, width: int) -> None:
        super().__init__()
        self.point, self.code = nn.Linear(inputs, width), nn.Linear(width, width)
        self.bend = nn.Sequential(nn.ReLU(), nn.Linear(width, 3))

    def forward(self, sheet: torch.Tensor, code: torch.Tensor) -> torch.Tensor:
        return self.bend(self.point(sheet) + self.code(code)[:, None])


class ArtifactDenoising(nn.Module):
    """Turns each noisy centre into four clean points, from its own token and the shared ones."""

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.local = nn.Linear(config.width, config.aux_width)
        self.refine = mlp(2 * config.aux_width, config.aux_width, 3 * UPSAMPLING)

    def forward(
        self, shared: torch.Tensor, centres: torch.Tensor, tokens: torch.Tensor
    ) -> torch.Tensor:
        local = self.local(tokens)
        context = (local @ shared.mT * local.shape[-1] ** -0.5).softmax(-1) @ shared
        offsets = self.refine(torch.cat([local, context], dim=-1)).float().unflatten(-1, (-1, 3))
        return (centres[:, :, None] + DENOISING_REACH * offsets).flatten(1, 2)


class BiAux(nn.Module):
    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.integrator = TokenSynergyIntegrator(config)
        self.reconstruction = MaskedReconstruction(config)
        self.denoising = ArtifactDenoising(config)
        # The paper starts λ at 0, where its weights are 0/0.
        self.lambdas = nn.Parameter(torch.ones(2))

    def weights(self) -> torch.Tensor:
        """(2,): the paper's equation 6."""
        weights = self.lambdas.square().log1p()
        return weights / weights.sum()

    def forward(
        self,
        points: torch.Tensor,
        tokens: torch.Tensor,
        noisy_tokens: torch.Tensor,
        corruption: Corruption,
    ) -> torch.Tensor:
        """Both losses (B, 2), from the scan and the encoder's output for it, clean and noisy."""
        count = tokens.shape[1]
        noisy_centres = points[:, :count] + corruption.noise[:count]
        outputs = (
            self.reconstruction(self.integrator(tokens), points, corruption.mask),
            self.denoising(self.integrator(noisy_tokens), noisy_centres, noisy_tokens),
        )
        return torch.stack([chamfer(out, points[:, : UPSAMPLING * count]) for out in outputs], 1)
