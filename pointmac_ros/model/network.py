"""PointMAC's parts, assembled."""

import torch
from torch import nn

from pointmac_ros.model.auxiliary import BiAux, Corruption
from pointmac_ros.model.batch import Scans
from pointmac_ros.model.config import ModelConfig
from pointmac_ros.model.decoder import Decoder, Patches
from pointmac_ros.model.encoder import Features, Tail, Trunk


class PointMAC(nn.Module):
    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.config = config
        self.trunk = Trunk(config)
        self.tail = Tail(config)
        self.decoder = Decoder(config)
        self.bi_aux = BiAux(config)

    def decode(self, features: Features, offsets: torch.Tensor | None = None) -> Patches:
        """The primary branch, from the trunk's output on."""
        return self.decoder(features.centres, self.tail(features, offsets))

    def noisy_features(self, scans: Scans, corruption: Corruption) -> Features:
        return self.trunk(scans._replace(points=scans.points + corruption.noise))

    def auxiliary_loss(
        self,
        scans: Scans,
        clean: Features,
        noisy: Features,
        corruption: Corruption,
        offsets: torch.Tensor | None = None,
    ) -> torch.Tensor:
        """L_aux (B,), given the trunk's output for the scans and for their noisy copies."""
        tokens, noisy_tokens = self.tail(clean, offsets), self.tail(noisy, offsets)
        return self.bi_aux(scans.points, tokens, noisy_tokens, corruption)
