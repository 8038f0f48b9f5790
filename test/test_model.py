import copy
import json
import pickle

import pytest
import safetensors.torch
import torch
from scans import block, can, cluster_of

from pointmac_ros import Completer, InputError
from pointmac_ros.completion.admission import Sighting, sample_evenly
from pointmac_ros.completion.normalisation import normalise
from pointmac_ros.model.adaptation import Adaptation
from pointmac_ros.model.auxiliary import Corruption
from pointmac_ros.model.batch import Scans
from pointmac_ros.model.checkpoint import SHIPPED, load_checkpoint, save_checkpoint


@pytest.fixture(scope="module")
def scans():
    return normalise([sample_evenly(Sighting.of(cluster_of(s())), 512) for s in (can, block)])[0]


def adaptation_on(scans, device):
    network = load_checkpoint(SHIPPED).to(device)
    corruption = Corruption.draw(network.config, 0, device)
    offsets = torch.zeros(len(scans.points), network.tail.offset_count, device=device)
    return network, corruption, Adaptation(network, scans.to(device), offsets, corruption)


def test_batched_adaptation_is_algorithm_1(scans, device):
    """The oracle adapts one object at a time, on a copy of the network, with torch's own SGD."""
    network, corruption, adaptation = adaptation_on(scans, device)
    unadapted = adaptation.decode().coefficients
    for _ in range(3):
        adaptation.step()
    for index, found in enumerate(adaptation.decode().coefficients):
        scan, own = (
            Scans(*(part[index : index + 1] for part in scans)).to(device),
            copy.deepcopy(network),
        )
        optimiser = torch.optim.SGD(own.tail.requires_grad_().parameters(), own.config.step_size)
        for _ in range(3):
            optimiser.zero_grad()
            noisy = own.noisy_features(scan, corruption)
            own.auxiliary_loss(scan, own.trunk(scan), noisy, corruption).backward()
            optimiser.step()
        expected = own.decode(own.trunk(scan)).coefficients[0]
        assert (found - expected).norm() < 0.02 * (unadapted[index] - expected).norm()


def test_steps_lower_each_objects_auxiliary_loss(scans):
    network, corruption, adaptation = adaptation_on(scans, "cpu")
    features = network.trunk(scans), network.noisy_features(scans, corruption)
    before = network.auxiliary_loss(scans, *features, corruption)
    for _ in range(3):
        adaptation.step()
    assert (network.auxiliary_loss(scans, *features, corruption, adaptation.offsets) < before).all()


def test_the_torch_path_never_reads_a_value_back(scans):
    """Meta tensors have no values, and take the branches that CUDA takes."""
    *_, adaptation = adaptation_on(scans, "meta")
    adaptation.step()
    assert adaptation.decode().sample(2048).points.shape == (2, 2048, 3)


def test_the_shipped_checkpoint_is_small_and_survives_saving(tmp_path):
    assert SHIPPED.stat().st_size < 20e6
    shipped = load_checkpoint(SHIPPED)
    save_checkpoint(shipped, tmp_path / "copy.safetensors")
    again = load_checkpoint(tmp_path / "copy.safetensors")
    assert again.config == shipped.config
    torch.testing.assert_close(again.state_dict(), shipped.state_dict(), rtol=0, atol=0)


def edited(tensors=None, **metadata):
    with safetensors.safe_open(SHIPPED, "pt") as file:
        stored = file.metadata() | metadata
    return safetensors.torch.save(safetensors.torch.load_file(SHIPPED) | (tensors or {}), stored)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (lambda: b"", "truncated"),
        (lambda: SHIPPED.read_bytes()[:-100], "truncated"),
        (lambda: pickle.dumps({"weights": 1}), "not a safetensors file"),
        (lambda: safetensors.torch.save({"w": torch.ones(1)}), "is not a pointmac checkpoint"),
        (lambda: edited(format_version="99"), "format version 99"),
        (lambda: edited(config=json.dumps({"width": 64})), "does not match its config"),
        (lambda: edited(config=json.dumps({"width": "wide"})), "no valid config: width"),
        (
            lambda: edited(config=json.dumps({"width": 4096, "encoder_blocks": 64})),
            "does not match",
        ),
        (lambda: edited({"tail.norm.bias": torch.full([128], torch.nan)}), "NaN"),
    ],
)
def test_a_wrong_checkpoint_is_refused_in_one_line(tmp_path, content, cause):
    path = tmp_path / "wrong.safetensors"
    path.write_bytes(content())
    with pytest.raises(InputError, match=cause) as refusal:
        Completer.load(path)
    assert str(path) in str(refusal.value)
    assert "\n" not in str(refusal.value)
