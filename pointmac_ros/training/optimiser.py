"""Muon for the hidden matrices and AdamW for the rest, with their schedule and their state."""

import torch

from pointmac_ros.errors import InputError
from pointmac_ros.model.network import PointMAC
from pointmac_ros.training.team import Team

_WARM_UP_STEPS = 100
_DECAY_SHARE = 0.7  # of the run, at its end
_NOT_HIDDEN = ("decoder.queries", "decoder.place.weight", "decoder.unfold.2.weight")


def require_muon() -> None:
    if not hasattr(torch.optim, "Muon"):
        raise InputError(
            f"training needs torch 2.9 or later, for Muon; this is {torch.__version__}"
        )


class Optimiser:
    def __init__(self, network: PointMAC, learning_rate: float, steps: int) -> None:
        self._parameters = {n: p for n, p in network.named_parameters() if p.requires_grad}
        hidden = {
            name: weight
            for name, weight in self._parameters.items()
            if weight.ndim == 2 and min(weight.shape) >= 64 and name not in _NOT_HIDDEN
        }
        rest = [p for name, p in self._parameters.items() if name not in hidden]
        self._muon = torch.optim.Muon(list(hidden.values()), learning_rate, weight_decay=0.02)
        self._adam = torch.optim.AdamW(rest, learning_rate / 4, (0.9, 0.98), weight_decay=0.01)
        self._owner = {n: self._muon if n in hidden else self._adam for n in self._parameters}
        self._steps = steps

    def step(self, loss: torch.Tensor, index: int, team: Team) -> None:
        loss.backward()
        team.average([p.grad for p in self._parameters.values() if p.grad is not None])
        norm = torch.nn.utils.clip_grad_norm_(self._parameters.values(), 0.25)
        pace = min((index + 1) / _WARM_UP_STEPS, 1, (1 - index / self._steps) / _DECAY_SHARE)
        for optimiser in (self._muon, self._adam):
            optimiser.param_groups[0]["lr"] = pace * optimiser.defaults["lr"]
            if norm.isfinite():  # one bad batch must not end hours of work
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
            stored = tensor.clone() if key == "step" else tensor.to(parameter.device, copy=True)
            self._owner[name].state[parameter][key] = stored
