"""PointMAC's parts, assembled as a preset asks."""

import math

import torch
from torch import nn

from pointmac_ros.model.auxiliary import BiAux, Corruption
from pointmac_ros.model.batch import Scans
from pointmac_ros.model.config import ModelConfig
from pointmac_ros.model.consistency import Consistency
from pointmac_ros.model.decoder import Decoder, Patches
from pointmac_ros.model.encoder import Features, StepRule, Tail, Trunk
from pointmac_ros.model.pcn import PCN


class StaticNetwork(nn.Module):
    """The primary branch alone."""

    offset_count = 0

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.config = config
        self.trunk = Trunk(config)
        self.tail = Tail(config)
        self.decoder = Decoder(config)

    def forward(self, scans: Scans) -> Patches:
        features = self.trunk.encode(scans)
        return self.decoder(scans, self.tail(features))


class PointMAC(StaticNetwork):
    """As in the paper: the whole encoder adapts, by plain descent on the two Bi-Aux losses.

    An object's own weights are the shared ones plus its row of `offsets` (B, offset_count), so a
    frame's objects adapt in one batch and the model is never copied.
    """

    def __init__(self, config: ModelConfig) -> None:
        super().__init__(config)
        self.bi_aux = BiAux(config)
        self.offset_count = self.tail.offset_count + self.trunk.offset_count

    def tokens(self, features: Features, offsets: torch.Tensor | None) -> torch.Tensor:
        """The encoder's output. `features` are the unadapted trunk's."""
        if offsets is None:
            return self.tail(features)
        tail, trunk = offsets.tensor_split([self.tail.offset_count], dim=1)
        return self.tail(self.trunk.adapted(features, trunk), tail)

    def decode(self, features: Features, offsets: torch.Tensor | None = None) -> Patches:
        return self.decoder(features.scans, self.tokens(features, offsets))

    def noisy_features(self, scans: Scans, corruption: Corruption) -> Features:
        return self.trunk.encode(scans._replace(points=scans.points + corruption.noise))

    def adaptation_loss(
        self, clean: Features, noisy: Features, corruption: Corruption, offsets: torch.Tensor
    ) -> torch.Tensor:
        """What the steps descend (B,): L_aux."""
        tokens = self.tokens(clean, offsets), self.tokens(noisy, offsets)
        return self.bi_aux(clean.scans.points, *tokens, corruption) @ self.bi_aux.weights()

    def step_for(self, gradient: torch.Tensor) -> torch.Tensor:
        return self.config.step_size * gradient

    def loss_weights(self) -> list[nn.Parameter]:
        """What calibration trains."""
        return [self.bi_aux.lambdas]

    def meta_parameters(self) -> list[nn.Parameter]:
        """What shapes the steps and nothing else, so that only meta-training can train it."""
        return self.loss_weights()


class GuidedPointMAC(PointMAC):
    """As shipped: only the tail adapts, by learned steps that the sensor's geometry also guides."""

    def __init__(self, config: ModelConfig) -> None:
        super().__init__(config)
        self.consistency = Consistency(config.reads_reference)
        self.step_rule = StepRule(self.tail)
        self.log_auxiliary_weight = nn.Parameter(torch.tensor(math.log(0.1)))
        self.offset_count = self.tail.offset_count

    def tokens(self, features: Features, offsets: torch.Tensor | None) -> torch.Tensor:
        return self.tail(features, offsets)

    def adaptation_loss(
        self, clean: Features, noisy: Features, corruption: Corruption, offsets: torch.Tensor
    ) -> torch.Tensor:
        auxiliary = super().adaptation_loss(clean, noisy, corruption, offsets)
        geometric = self.consistency(clean.scans, self.decode(clean, offsets))
        return self.log_auxiliary_weight.exp() * auxiliary + geometric

    def step_for(self, gradient: torch.Tensor) -> torch.Tensor:
        return self.step_rule(gradient)

    def loss_weights(self) -> list[nn.Parameter]:
        return [*super().loss_weights(), self.log_auxiliary_weight, *self.consistency.parameters()]

    def meta_parameters(self) -> list[nn.Parameter]:
        return [*self.loss_weights(), *self.step_rule.parameters()]


Network = StaticNetwork | PCN
_NETWORKS: dict[str, type[Network]] = {
    "shipped": GuidedPointMAC,
    "paper": PointMAC,
    "static": StaticNetwork,
    "pcn": PCN,
}


def build_network(config: ModelConfig) -> Network:
    return _NETWORKS[config.preset](config)
