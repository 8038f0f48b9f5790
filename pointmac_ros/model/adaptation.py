"""Algorithm 1: gradient steps on each object's own copy of the encoder's tail, in one batch."""

import torch

from pointmac_ros.model.auxiliary import Corruption
from pointmac_ros.model.batch import Scans
from pointmac_ros.model.decoder import Patches
from pointmac_ros.model.encoder import Features
from pointmac_ros.model.network import PointMAC


class Adaptation:
    """One batch's adaptation. The caller takes the steps, and so can watch the clock between them.

    `offsets` (B, offset_count) is where each object starts: zeros, or where it last ended.
    """

    def __init__(
        self, network: PointMAC, scans: Scans, offsets: torch.Tensor, corruption: Corruption
    ) -> None:
        self.offsets = offsets
        self._network, self._scans, self._corruption = network, scans, corruption
        self._clean: Features = network.trunk(scans)
        self._noisy: Features | None = None

    def step(self) -> None:
        if self._noisy is None:
            self._noisy = self._network.noisy_features(self._scans, self._corruption)
        with torch.enable_grad():
            offsets = self.offsets.detach().requires_grad_()
            losses = self._network.auxiliary_loss(
                self._scans, self._clean, self._noisy, self._corruption, offsets
            )
            # A sum, so that each row is its own object's gradient whatever the batch holds.
            (gradient,) = torch.autograd.grad(losses.sum(), offsets)
        self.offsets = self.offsets.sub(gradient, alpha=self._network.config.step_size)

    def decode(self) -> Patches:
        return self._network.decode(self._clean, self.offsets)
