"""Error on views that training never sees, before and after adaptation."""

from typing import NamedTuple

import numpy as np
import torch

from pointmac_ros.model.adaptation import begin
from pointmac_ros.model.network import Network
from pointmac_ros.training.dataset import Source
from pointmac_ros.training.losses import surface_errors

_BATCH_SIZE = 16


class Errors(NamedTuple):
    """Mean Chamfer distance, in true object sizes."""

    unadapted: float
    adapted: float

    def __str__(self) -> str:
        return f"{self.unadapted:.3%} of object size, {self.adapted:.3%} after adaptation"


@torch.no_grad()
def validate(network: Network, views: Source, count: int) -> Errors:
    """Over up to `count` views, the same ones with the same hints every time."""
    device = next(network.parameters()).device
    rng = np.random.default_rng(0)
    chosen = rng.permutation(len(views))[:count]
    errors = []
    for start in range(0, len(chosen), _BATCH_SIZE):
        batch = views.batch(chosen[start : start + _BATCH_SIZE], rng).to(device)
        adaptation = begin(network, batch.scans)
        answers = [adaptation.answer()]
        for _ in range(network.config.steps):
            adaptation.step()
        answers.append(adaptation.answer())
        surfaces = [answer.surfaces.sample(batch.points.shape[1]) for answer in answers]
        errors.append(torch.stack([surface_errors(s, batch)["chamfer"] for s in surfaces]))
    return Errors(*torch.cat(errors, dim=1).mean(1).tolist())
