"""The adaptation loop against oracles that adapt a real copy of the network, and its guard."""

import copy

import pytest
import torch
from scans import block, can, offsets_that_fit, shipped_as, training_batch

from pointmac_ros.model.adaptation import begin
from pointmac_ros.model.auxiliary import Corruption
from pointmac_ros.model.batch import Scans


@pytest.fixture(scope="module")
def scans():
    return training_batch(can(), block()).scans


def loss_of(network, scans):
    """What the steps descend, from the network's own weights."""
    corruption = Corruption.fixed(network.config, scans.points.device)
    features = network.trunk.encode(scans), network.noisy_features(scans, corruption)
    return network.adaptation_loss(*features, corruption, None)


def plain_descent(network, scan):
    encoder = [
        w.requires_grad_() for w in (*network.trunk.parameters(), *network.tail.parameters())
    ]
    loss_of(network, scan).backward()
    torch.optim.SGD(encoder, network.config.step_size).step()
    network.zero_grad()


def learned_descent(network, scan):
    matrix, *vectors = network.tail.requires_grad_().parameters()
    by_matrix, *by_vectors = torch.autograd.grad(loss_of(network, scan), [matrix, *vectors])
    gradient = torch.cat([by_matrix.T.flatten(), *by_vectors])
    step = network.step_rule(gradient[None]).view(-1, len(matrix))
    with torch.no_grad():
        matrix -= step[:-3].T
        for vector, change in zip(vectors, step[-3:], strict=True):
            vector -= change


@pytest.mark.parametrize(
    ("preset", "descend"), [("paper", plain_descent), ("shipped", learned_descent)]
)
def test_a_batch_adapts_as_each_object_would_alone(scans, device, preset, descend):
    network, scans = shipped_as(preset).to(device), scans.to(device)
    with torch.no_grad():
        adaptation = begin(network, scans)
        for _ in range(3):
            adaptation.step()
        found = adaptation.answer(guarded=False).surfaces.coefficients
    for index, unadapted in enumerate(network(scans).coefficients):
        scan, own = Scans(*(part[index, None] for part in scans)), copy.deepcopy(network)
        for _ in range(3):
            descend(own, scan)
        expected = own(scan).coefficients[0]
        assert (found[index] - expected).norm() < 0.05 * (unadapted - expected).norm()


@pytest.mark.parametrize("fault", ["fits worse", "diverged", "NaN"])
def test_a_harmed_object_keeps_its_unadapted_answer_and_harms_no_other(scans, fault):
    network, scans = shipped_as("shipped"), scans._replace(reference=0 * scans.reference)
    better, worse = (offsets_that_fit(network, scans, direction) for direction in (-1, 1))
    harm = {"fits worse": worse[0], "diverged": 1e4 * better[0], "NaN": torch.nan * better[0]}
    offsets = torch.stack([harm[fault], better[1]])
    answer, unadapted = begin(network, scans, offsets).answer(), network(scans).coefficients
    beside_a_sound_one = begin(network, scans, better).answer().surfaces.coefficients
    assert torch.equal(answer.surfaces.coefficients[0], unadapted[0])
    assert torch.equal(answer.surfaces.coefficients[1], beside_a_sound_one[1])
    assert not torch.equal(answer.surfaces.coefficients[1], unadapted[1])
    assert torch.equal(answer.offsets, torch.stack([0 * better[0], better[1]]))
