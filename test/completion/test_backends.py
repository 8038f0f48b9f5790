"""The backends. Most of the batched path that CUDA takes can be tried without a GPU."""

import numpy as np
import pytest
import torch
from conftest import NO_GPU
from device_path import Watching
from scans import block, can, cluster_of, mean_distance, shipped_as, training_batch

from pointmac_ros import Completer, Limits
from pointmac_ros.completion import backends
from pointmac_ros.completion.backends import TorchBackend
from pointmac_ros.model.adaptation import adapt
from pointmac_ros.model.graphs import HotPath, pack


@pytest.fixture(scope="module")
def scans():
    return training_batch(can(), block(), can(height=0.2), can(radius=0.1), block(seed=1)).scans


def rows_of(scans, network):
    offsets = np.zeros(network.offset_count)
    return [pack([part.numpy() for part in scan], offsets) for scan in zip(*scans, strict=True)]


@pytest.fixture
def inputs(scans):
    return [(tuple(part.numpy() for part in scan), None) for scan in zip(*scans, strict=True)]


def backend_on(device, guarded=False):
    return TorchBackend(shipped_as("shipped"), torch.device(device), guarded)


def patches(backend, inputs, steps):
    return np.array([coefficients for coefficients, _ in backends.run(backend, inputs, steps)])


def apart(found, expected):
    """How far patches lie from their places on average, in object sizes."""
    return np.linalg.norm((found - np.asarray(expected))[..., 0, :3], axis=-1).mean()


def test_a_run_is_the_adaptation_that_training_uses(scans, inputs, device):
    with torch.no_grad():
        expected = adapt(shipped_as("shipped"), scans, 2).surfaces.coefficients
    assert apart(patches(backend_on(device, True), inputs, 2), expected) < 2e-4


def test_a_layer_that_is_added_changes_the_answer_and_torch_says_that_it_runs(completer, caplog):
    network, cluster = shipped_as("shipped"), cluster_of(can())
    network.trunk.point.append(torch.nn.Tanh())
    changed = Completer(network, torch.device("cpu"), Limits())
    assert (completer.backend.name, changed.backend.name) == ("fused kernels", "torch")
    assert "so torch runs it" in caplog.text
    before, after = (each.complete([cluster], steps=0)[0] for each in (completer, changed))
    assert mean_distance(after.points[~after.observed], before.points) > 1e-4


@pytest.mark.parametrize("preset", ["shipped", "paper"])
@torch.no_grad()
def test_the_hot_path_never_waits_for_the_host(scans, preset):
    """Meta tensors take CUDA's branches, and raise if a value, or a shape from values, is read."""
    network, from_host = shipped_as(preset).to("meta"), []

    def note(name, args):
        from_host.extend(name for a in args if isinstance(a, torch.Tensor) and a.is_cpu and a.ndim)
        return args

    path = HotPath(network, torch.tensor(np.array(rows_of(scans, network))).to("meta"), True)
    for stage in path.stages:  # as before recording, which leaves the constants on the device
        stage()
    with Watching(note):
        for stage in path.stages:
            stage()
        assert not from_host
        torch.ones(3).to("meta")
    assert from_host and len(path.answers) == 5


def test_tf32_moves_answers_less_than_the_warm_up_allows(inputs):
    def rounded(name, args):
        if name not in ("mm", "addmm", "bmm", "baddbmm") or args[-1].dtype != torch.float32:
            return args
        return *args[:-2], *((a.view(torch.int32) & -8192).view(torch.float32) for a in args[-2:])

    backend = backend_on("cpu")
    with Watching(rounded):
        found = backends.run(backend, inputs, 3)
    assert (
        0
        < backends.distance_between(found, backends.run(backend, inputs, 3))
        < backends.GRAPH_TOLERANCE
    )


def test_running_out_of_memory_splits_the_batch(device, monkeypatch, caplog):
    completer, room = Completer(shipped_as("paper"), torch.device(device), Limits()), 2
    clusters = [cluster_of(block(seed=seed)) for seed in range(5)]
    expected = completer.complete(clusters, 1)

    def within_room(network, batch, guarded):
        if len(batch) > room:
            raise torch.cuda.OutOfMemoryError("CUDA out of memory")
        return HotPath(network, batch, guarded)

    monkeypatch.setattr(backends, "HotPath", within_room)
    for found, whole in zip(completer.complete(clusters, 1), expected, strict=True):
        assert mean_distance(found.points, whole.points) < 1e-4
    assert "batches now hold 2" in caplog.text
    room = 0
    with pytest.raises(torch.cuda.OutOfMemoryError):
        completer.complete(clusters, 1)


@NO_GPU
def test_graphs_give_eager_answers(inputs):
    eager, graphed = backend_on("cuda"), backend_on("cuda")
    graphed.warm_up(inputs[:2])
    assert sorted(graphed.recordings) == [1, 4, 16]
    for count, steps in [(1, 0), (3, 1), (16, 5), (2, 0), (5, 3)]:
        batch = (4 * inputs)[-count:]
        assert apart(patches(graphed, batch, steps), patches(eager, batch, steps)) < 0.002


@NO_GPU
def test_graphs_that_disagree_are_given_up_with_a_warning(inputs, monkeypatch, caplog):
    monkeypatch.setattr(backends, "GRAPH_TOLERANCE", -1)
    backend = backend_on("cuda")
    backend.warm_up(inputs)
    assert not backend.recordings and "running eagerly" in caplog.text
    assert np.isfinite(patches(backend, inputs, 1)).all()
