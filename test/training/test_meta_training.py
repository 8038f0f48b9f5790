"""The outer objective, and the traps in the paper's version of it."""

import pytest
import torch
from scans import block, can, shipped_as, training_batch

from pointmac_ros.model.adaptation import begin
from pointmac_ros.model.auxiliary import BiAux
from pointmac_ros.model.config import ModelConfig
from pointmac_ros.training.draws import Draw
from pointmac_ros.training.objective import objective


@pytest.fixture(scope="module")
def batch():
    return training_batch(block(), can())


def terms_of(network, batch, inner_steps):
    return objective(network, Draw.of(batch, network.config, 0, inner_steps), bfloat16=False)


def test_calibration_starts_from_equal_weights_that_can_move():
    units = BiAux(ModelConfig())
    assert units.weights().tolist() == [0.5, 0.5]
    units.weights()[0].backward()
    assert units.lambdas.grad[0] == -units.lambdas.grad[1] > 0


@pytest.mark.parametrize("preset", ["shipped", "paper"])
def test_only_the_adapted_loss_trains_what_shapes_the_steps(batch, preset):
    """Trained on the auxiliary loss, λ would hand all weight to the smaller of the two."""
    network = shipped_as(preset).requires_grad_()
    meta = network.meta_parameters()
    joint = torch.autograd.grad(terms_of(network, batch, 0)["total"], meta, allow_unused=True)
    assert all(gradient is None for gradient in joint)
    encoder = list(network.trunk.blocks.parameters())
    adapted = torch.autograd.grad(terms_of(network, batch, 2)["adaptation"], [*meta, *encoder])
    assert all(gradient.any() and gradient.isfinite().all() for gradient in adapted)


def test_the_unadapted_loss_stays_in_the_objective(batch):
    network = shipped_as("shipped").requires_grad_()
    joint, meta = (terms_of(network, batch, steps) for steps in (0, 3))
    assert meta["chamfer"] == joint["chamfer"]
    assert meta["total"].item() == pytest.approx((joint["total"] + meta["adaptation"] / 4).item())


def test_the_meta_gradient_of_a_step_matches_finite_differences(batch):
    network = shipped_as("shipped")
    network.bi_aux.lambdas.data.fill_(1)  # if one loss had all the weight, the slope would be noise
    lambdas = network.bi_aux.lambdas.requires_grad_()

    def step():
        adaptation = begin(network, batch.scans)
        adaptation.step()
        return adaptation.offsets

    middle = step()
    lambdas.data[0] += 0.05
    above = step().detach()
    lambdas.data[0] -= 0.1
    slope = (above - step().detach()) / 0.1
    lambdas.data[0] += 0.05
    (gradient,) = torch.autograd.grad((middle * slope).sum() / slope.square().sum(), lambdas)
    assert gradient[0].item() == pytest.approx(1, rel=0.05)
