"""Muon for the hidden matrices and AdamW for the rest, with their schedules and their state."""

from collections import defaultdict
from typing import Any

import torch
from torch import nn

from pointmac_ros.errors import InputError
from pointmac_ros.model.network import Network, PointMAC
from pointmac_ros.model.pcn import PCN
from pointmac_ros.training.process_group import ProcessGroup
from pointmac_ros.training.recipe import Recipe

_WARM_UP_STEPS = 100
_DECAY_SHARE = 0.7  # of the run, at its end
_MOST_BAD_STEPS = 20  # in a row
_MOMENTUM, _NEWTON_SCHULZ = 0.95, (3.4445, -4.7750, 2.0315)
_NOT_HIDDEN = ("decoder.queries", "decoder.place.weight", "decoder.unfold.2.weight")


class Muon(torch.optim.Optimizer):
    """Momentum, orthogonalised by Newton-Schulz iteration (Jordan et al., 2024).

    Its updates and state are those of torch's. That one always iterates in bfloat16, which takes
    longer than all the rest of a step on a CPU without such instructions.
    """

    def __init__(
        self, matrices: list[nn.Parameter], lr: float, weight_decay: float, bfloat16: bool = False
    ) -> None:
        super().__init__(matrices, {"lr": lr, "weight_decay": weight_decay})
        self._dtype = torch.bfloat16 if bfloat16 else torch.float32

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        (group,) = self.param_groups
        # Matrices of one shape go together, or a GPU would spend the step launching kernels.
        alike = defaultdict(list)
        for matrix in group["params"]:
            if matrix.grad is not None:
                alike[matrix.shape].append(matrix)
                if not self.state[matrix]:
                    self.state[matrix]["momentum_buffer"] = torch.zeros_like(matrix)
        for (rows, columns), matrices in alike.items():
            gradients = [matrix.grad for matrix in matrices]
            buffers = [self.state[matrix]["momentum_buffer"] for matrix in matrices]
            torch._foreach_lerp_(buffers, gradients, 1 - _MOMENTUM)
            updates = torch.stack(gradients).lerp(torch.stack(buffers), _MOMENTUM).to(self._dtype)
            updates = _orthogonalised(updates.mT).mT if rows > columns else _orthogonalised(updates)
            rate = group["lr"] * max(rows / columns, 1) ** 0.5
            torch._foreach_mul_(matrices, 1 - group["lr"] * group["weight_decay"])
            torch._foreach_sub_(matrices, updates.float().contiguous().unbind(), alpha=rate)


def _orthogonalised(wide: torch.Tensor) -> torch.Tensor:
    (a, b, c), wide = _NEWTON_SCHULZ, wide / wide.norm(dim=(1, 2), keepdim=True).clamp(min=1e-7)
    for _ in range(5):
        gram = wide @ wide.mT
        wide = torch.baddbmm(wide, torch.baddbmm(gram, gram, gram, beta=b, alpha=c), wide, beta=a)
    return wide


class Optimiser:
    """Meta-parameters join late and from scratch, so they have their own rates and schedule."""

    def __init__(self, network: Network, recipe: Recipe, bfloat16: bool = False) -> None:
        self._recipe, rate = recipe, recipe.learning_rate
        self._parameters = {n: p for n, p in network.named_parameters() if p.requires_grad}
        meta = set(network.meta_parameters()) if isinstance(network, PointMAC) else set()
        weights = {n: p for n, p in self._parameters.items() if p not in meta}
        hidden = {n: p for n, p in weights.items() if _is_hidden(n, p)}
        if isinstance(network, PCN):  # whose rectified layers were designed for Adam
            hidden, rate = {}, rate / 2
        rest = [p for name, p in weights.items() if name not in hidden]
        groups = [{"params": rest, "lr": rate / 4, "weight_decay": 0.01}]
        groups += [
            {"params": [p], "lr": _meta_rate(p), "weight_decay": 0.0, "meta": True}
            for p in self._parameters.values()
            if p in meta
        ]
        self._optimisers: list[torch.optim.Optimizer] = [
            torch.optim.AdamW(groups, betas=(0.9, 0.98), fused=rest[0].is_cuda)
        ]
        if hidden:
            muon = Muon([*hidden.values()], rate, weight_decay=0.02, bfloat16=bfloat16)
            self._optimisers.append(muon)
        self._bad_steps = 0
        self._owner = {n: self._optimisers[n in hidden] for n in self._parameters}
        self._peaks = [(group, group["lr"]) for o in self._optimisers for group in o.param_groups]

    def step(self, gradients: dict[str, torch.Tensor], index: int, processes: ProcessGroup) -> None:
        processes.average(list(gradients.values()))
        for name, gradient in gradients.items():
            self._parameters[name].grad = gradient
        norm = torch.nn.utils.clip_grad_norm_(self._parameters.values(), 0.25)
        # One bad batch must not end hours of work, nor a diverged run pass for a finished one.
        self._bad_steps = 0 if norm.isfinite() else self._bad_steps + 1
        if self._bad_steps >= _MOST_BAD_STEPS:
            raise InputError(f"training diverged by step {index}; try a lower --learning-rate")
        steps, left = self._recipe.steps, self._recipe.steps - index
        pace = min((index + 1) / min(_WARM_UP_STEPS, steps / 10), 1, left / steps / _DECAY_SHARE)
        meta_pace = min(1, left / max(steps - self._recipe.meta_start, 1) / _DECAY_SHARE)
        for group, peak in self._peaks:
            group["lr"] = peak * (meta_pace if group.get("meta") else pace)
        for optimiser in self._optimisers:
            if not self._bad_steps:
                optimiser.step()
            optimiser.zero_grad()

    def state(self) -> dict[str, torch.Tensor]:
        return {
            f"{name}/{key}": tensor
            for name, parameter in self._parameters.items()
            for key, tensor in self._owner[name].state[parameter].items()
        }

    def restore(self, state: dict[str, torch.Tensor]) -> None:
        for path, tensor in state.items():
            name, key = path.split("/")
            parameter = self._parameters[name]
            self._owner[name].state[parameter][key] = tensor.to(parameter.device, copy=True)


def _is_hidden(name: str, weight: nn.Parameter) -> bool:
    return weight.ndim == 2 and min(weight.shape) >= 64 and name not in _NOT_HIDDEN


def _meta_rate(parameter: nn.Parameter) -> float:
    """Adam moves each entry by its rate, so the larger a matrix, the smaller its rate must be."""
    return 0.02 / parameter.numel() ** 0.3
