"""The shipped preset's step: the tail's gradient, reshaped as meta-training learned."""

import math

import torch
from torch import nn

from pointmac_ros.model.encoder import Tail

# Before meta-training. The norm's vectors move every token at once, and so need the least.
_RATES = {"matrix": 20.0, "bias": 1.0, "gain": 0.2, "shift": 0.2}
_LONGEST = 0.5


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
