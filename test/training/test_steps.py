"""What makes a training step fast on a GPU, each beside its plain twin."""

import numpy as np
import pytest
import torch
from scans import block, can, shipped_as, training_batch
from scipy.optimize import linear_sum_assignment

from pointmac_ros.model.config import ModelConfig
from pointmac_ros.model.network import build_network
from pointmac_ros.training.draws import Draw, Draws
from pointmac_ros.training.gradients import Differentiator, differentiate
from pointmac_ros.training.losses import assignment
from pointmac_ros.training.optimiser import Muon
from pointmac_ros.training.process_group import ProcessGroup
from pointmac_ros.training.recipe import Recipe

CASES = [("shipped", 0), ("shipped", 2), ("paper", 1), ("static", 0), ("pcn", 0)]


@pytest.fixture(scope="module")
def batch():
    return training_batch(block(), can())


def network_for(preset):
    torch.manual_seed(0)
    network = build_network(ModelConfig("pcn")) if preset == "pcn" else shipped_as(preset)
    return network.requires_grad_()


@pytest.mark.parametrize(("preset", "inner_steps"), CASES)
def test_a_step_never_waits_for_the_device(batch, preset, inner_steps, monkeypatch):
    """Meta tensors take CUDA's branches, and raise if a value is read."""
    monkeypatch.setattr(torch, "autocast", lambda *_, **__: torch.enable_grad())
    network = network_for(preset).to("meta")
    draw = Draw.of(batch.to("meta"), network.config, 0, inner_steps)
    assert differentiate(network, draw, False).terms["total"].is_meta


@pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA device")
@pytest.mark.parametrize(("preset", "inner_steps"), CASES)
def test_a_replayed_graph_gives_the_cpus_gradients(batch, preset, inner_steps):
    network, on_gpu = network_for(preset), network_for(preset).cuda()
    replayed = Differentiator(on_gpu, bfloat16=False)
    replayed(Draw.of(batch.map(lambda part: part.cuda() / 2), network.config, 1, inner_steps))
    found = replayed(Draw.of(batch.to("cuda"), network.config, 0, inner_steps)).by_name
    expected = differentiate(network, Draw.of(batch, network.config, 0, inner_steps), False).by_name
    assert found.keys() == expected.keys()
    a, b = (torch.cat([g.cpu().flatten() for g in each.values()]) for each in (found, expected))
    assert (a - b).norm() < 0.05 * b.norm()


def test_soft_assignment_is_nearly_the_exact_one():
    rng = np.random.default_rng(0)
    spread, crowded = rng.normal(0, 0.3, (2, 20, 64, 3))
    crowded[:, :48, 0] = -abs(crowded[:, :48, 0])
    costs = np.square(crowded[:, :, None] - spread[:, None]).sum(-1)
    found = assignment(torch.tensor(costs, dtype=torch.float32)).numpy()
    exact = np.array([linear_sum_assignment(cost)[1] for cost in costs])
    total, least = (np.take_along_axis(costs, c[..., None], 2).sum() for c in (found, exact))
    assert total == pytest.approx(least, rel=0.1)
    assert np.mean([len(set(columns)) for columns in found]) > 58


def test_muon_follows_torchs_in_either_precision(device):
    torch.manual_seed(0)
    shapes = [(64, 96), (96, 64), (64, 96)]
    full, half, theirs = ([torch.zeros(shape, device=device) for shape in shapes] for _ in range(3))
    optimisers = (
        Muon(full, 0.1, 0.02),
        Muon(half, 0.1, 0.02, True),
        torch.optim.Muon(theirs, 0.1, 0.02),
    )
    for _ in range(3):
        for scale, (a, b, c) in enumerate(zip(full, half, theirs, strict=True)):
            a.grad = 10**scale * torch.randn_like(a)
            b.grad, c.grad = a.grad.clone(), a.grad.clone()
        for optimiser in optimisers:
            optimiser.step()
    for a, b, c in zip(full, half, theirs, strict=True):
        assert max((a - c).norm(), (b - c).norm()) < 0.03 * c.norm()
        assert not torch.equal(a, b)


class NumberedViews:
    def __init__(self, batch):
        self.template, self.drawn = batch, 0

    def __len__(self):
        return 1

    def batch(self, indices, rng):
        numbers = torch.arange(self.drawn, self.drawn + len(indices)).float()
        self.drawn += len(indices)
        return self.template.map(lambda part: numbers.outer(torch.ones(part[0].numel())))


def test_reuse_replays_whole_recent_views(batch, device):
    source, group = NumberedViews(batch), ProcessGroup(torch.device(device))
    draws = Draws(source, Recipe(batch_size=2, reuse=3), group, ModelConfig())
    ages = []
    for draw in draws.between(0, 1200, loaders=0):
        (numbers,) = {tuple(part.flatten(1)[:, 0].tolist()) for part in draw.batch.tensors}
        assert len(set(numbers)) == 2
        ages += [source.drawn - number for number in numbers]
    assert (len(ages), source.drawn) == (2400, 800)
    assert 0 < min(ages) < 10 and 500 < max(ages) <= 512
