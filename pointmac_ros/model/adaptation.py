"""Algorithm 1, for a batch in which each object adapts its own encoder. Training uses it too."""

from typing import NamedTuple

import torch

from pointmac_ros.model.auxiliary import Corruption
from pointmac_ros.model.batch import Scans
from pointmac_ros.model.consistency import misfit
from pointmac_ros.model.decoder import Patches
from pointmac_ros.model.encoder import Features
from pointmac_ros.model.network import Network, PointMAC
from pointmac_ros.model.pcn import Folds

FARTHEST_MOVE = 0.25  # of the patches on average, in object sizes; beyond it steps have diverged
SPARE_MISFIT = 0.003  # that a reference may cost: it trades the scan's noise for its own


class Answer(NamedTuple):
    surfaces: Patches | Folds
    offsets: torch.Tensor
    """(B, offset_count): zeros for an object that kept its unadapted answer."""


class Adaptation:
    """The caller takes the steps, and so can watch the clock between them.

    `offsets` (B, offset_count) is where each object last ended; None starts all afresh. With
    gradients enabled, the offsets stay differentiable in whatever shapes the steps.
    """

    def __init__(
        self, network: PointMAC, scans: Scans, corruption: Corruption, offsets: torch.Tensor | None
    ) -> None:
        self._network, self._scans, self._corruption = network, scans, corruption
        self._moved = offsets is not None
        fresh = scans.points.new_zeros(len(scans.points), network.offset_count)
        self.offsets = fresh if offsets is None else offsets
        self._clean = network.trunk.encode(scans)
        self._noisy: Features | None = None

    def step(self) -> None:
        network, learning = self._network, torch.is_grad_enabled()
        if self._noisy is None:
            self._noisy = network.noisy_features(self._scans, self._corruption)
        with torch.enable_grad():
            offsets = self.offsets.detach().requires_grad_()
            losses = network.adaptation_loss(self._clean, self._noisy, self._corruption, offsets)
            # A sum, so that each row is its own object's gradient whatever the batch holds.
            (gradient,) = torch.autograd.grad(losses.sum(), offsets, create_graph=learning)
        self.offsets, self._moved = self.offsets - network.step_for(gradient), True

    def answer(self, guarded: bool = True) -> Answer:
        """An object whose steps diverged, or fit its scan worse, keeps its unadapted answer."""
        if not (self._moved and guarded):
            offsets = self.offsets if self._moved else None
            return Answer(self._network.decode(self._clean, offsets), self.offsets)
        before, after = (self._network.decode(self._clean, o) for o in (None, self.offsets))
        moved = (after.centres - before.centres).norm(dim=-1).mean(1)
        worst = misfit(self._scans, before) + SPARE_MISFIT * self._scans.has_reference()
        kept = (moved < FARTHEST_MOVE) & (misfit(self._scans, after) <= worst)  # NaN fails both
        patches = Patches(*(_where(kept, *pair) for pair in zip(after, before, strict=True)))
        return Answer(patches, _where(kept, self.offsets, torch.zeros_like(self.offsets)))


class NoAdaptation:
    """Stands in for `Adaptation` with the baselines, which have nothing to adapt."""

    def __init__(self, network: Network, scans: Scans) -> None:
        self.offsets = scans.points.new_zeros(len(scans.points), 0)
        self._answer = Answer(network(scans), self.offsets)

    def step(self) -> None:
        """Changes nothing."""

    def answer(self, guarded: bool = True) -> Answer:
        return self._answer


def begin(
    network: Network, scans: Scans, offsets: torch.Tensor | None = None
) -> Adaptation | NoAdaptation:
    """Adaptation at test time, where the mask and the noise are the same every time."""
    if not isinstance(network, PointMAC):
        return NoAdaptation(network, scans)
    corruption = Corruption.fixed(network.config, scans.points.device)
    return Adaptation(network, scans, corruption, offsets)


def adapt(network: Network, scans: Scans, steps: int) -> Answer:
    adaptation = begin(network, scans)
    for _ in range(steps):
        adaptation.step()
    return adaptation.answer()


def _where(rows: torch.Tensor, chosen: torch.Tensor, other: torch.Tensor) -> torch.Tensor:
    return torch.where(rows.view(-1, *[1] * (chosen.ndim - 1)), chosen, other)
