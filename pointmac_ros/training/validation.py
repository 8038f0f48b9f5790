"""Error on views that training never sees, before and after adaptation."""

import numpy as np
import torch

from pointmac_ros.model.adaptation import Adaptation
from pointmac_ros.model.auxiliary import Corruption
from pointmac_ros.model.network import PointMAC
from pointmac_ros.training.dataset import Views
from pointmac_ros.training.losses import surface_errors
from pointmac_ros.training.simulator.shards import SURFACE_POINTS

_BATCH_SIZE = 16


@torch.no_grad()
def validate(network: PointMAC, views: Views, count: int) -> tuple[float, float]:
    """Mean Chamfer distance over up to `count` views, in object sizes: unadapted and adapted."""
    device = next(network.parameters()).device
    rng = np.random.default_rng(0)
    corruption = Corruption.draw(network.config, 0, device)
    chosen = rng.permutation(len(views))[:count]
    errors = []
    for start in range(0, len(chosen), _BATCH_SIZE):
        batch = views.batch(chosen[start : start + _BATCH_SIZE], rng).to(device)
        offsets = torch.zeros(len(batch.points), network.tail.offset_count, device=device)
        adaptation = Adaptation(network, batch.scans, offsets, corruption)
        answers = [adaptation.decode()]
        for _ in range(network.config.steps):
            adaptation.step()
        answers.append(adaptation.decode())
        rows = [surface_errors(a.sample(SURFACE_POINTS), batch)["chamfer"] for a in answers]
        errors.append(torch.stack(rows))
    before, after = torch.cat(errors, dim=1).mean(1).tolist()
    return before, after
