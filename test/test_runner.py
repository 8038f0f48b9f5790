"""The batched path that CUDA takes. Most of it can be tried without a GPU."""

import numpy as np
import pytest
import torch
from conftest import NO_GPU
from scans import block, can, shipped_as, training_batch
from torch.utils._python_dispatch import TorchDispatchMode

from pointmac_ros.model import runner as runner_module
from pointmac_ros.model.adaptation import adapt
from pointmac_ros.model.hot_path import HotPath, pack
from pointmac_ros.model.runner import Runner


@pytest.fixture(scope="module")
def scans():
    return training_batch(can(), block(), can(height=0.2), can(radius=0.1), block(seed=1)).scans


def rows_of(scans, network):
    offsets = np.zeros(network.offset_count)
    return [pack([part.numpy() for part in scan], offsets) for scan in zip(*scans, strict=True)]


@pytest.fixture
def rows(scans):
    return rows_of(scans, shipped_as("shipped"))


def runner_on(device):
    return Runner(shipped_as("shipped"), torch.device(device), guarded=False)


def apart(found, expected):
    """How far patches lie from their places on average, in object sizes."""
    return np.linalg.norm((found - np.asarray(expected))[..., 0, :3], axis=-1).mean()


class Watching(TorchDispatchMode):
    def __init__(self, intercept):
        super().__init__()
        self.intercept = intercept

    def __torch_dispatch__(self, call, types, args=(), kwargs=None):
        return call(*self.intercept(call.overloadpacket.__name__, args), **(kwargs or {}))


def test_a_run_is_the_adaptation_that_training_uses(scans, rows, device):
    network = shipped_as("shipped")
    found, offsets, _ = Runner(shipped_as("shipped"), torch.device(device), True).run(rows, 2)
    with torch.no_grad():
        assert apart(found, adapt(network, scans, 2).surfaces.coefficients) < 2e-4
    assert offsets.any()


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


def test_tf32_moves_answers_less_than_the_warm_up_allows(rows):
    def rounded(name, args):
        if name not in ("mm", "addmm", "bmm", "baddbmm") or args[-1].dtype != torch.float32:
            return args
        return *args[:-2], *((a.view(torch.int32) & -8192).view(torch.float32) for a in args[-2:])

    runner = runner_on("cpu")
    with Watching(rounded):
        found = runner.run(rows, 3)[0]
    assert 0 < apart(found, runner.run(rows, 3)[0]) < runner_module._TOLERANCE


def test_running_out_of_memory_splits_the_batch(rows, device, monkeypatch, caplog):
    runner, room = runner_on(device), 2
    expected = runner.run(rows, 1)[0]

    def within_room(network, batch, guarded):
        if len(batch) > room:
            raise torch.cuda.OutOfMemoryError
        return HotPath(network, batch, guarded)

    monkeypatch.setattr(runner_module, "HotPath", within_room)
    assert apart(runner.run(rows, 1)[0], expected) < 2e-4
    assert "batches now hold 2" in caplog.text
    room = 0
    with pytest.raises(torch.cuda.OutOfMemoryError):
        runner.run(rows, 1)


@NO_GPU
def test_graphs_give_eager_answers(rows):
    eager, graphed = runner_on("cuda"), runner_on("cuda")
    graphed.warm_up(np.array(rows[:2]))
    assert sorted(graphed.recordings) == [1, 4, 16]
    for count, steps in [(1, 0), (3, 1), (20, 5), (2, 0), (5, 3)]:
        batch = (4 * rows)[-count:]
        assert apart(graphed.run(batch, steps)[0], eager.run(batch, steps)[0]) < 0.002


@NO_GPU
def test_graphs_that_disagree_are_given_up_with_a_warning(rows, monkeypatch, caplog):
    monkeypatch.setattr(runner_module, "_TOLERANCE", -1)
    runner = runner_on("cuda")
    runner.warm_up(np.array(rows))
    assert not runner.recordings and "running eagerly" in caplog.text
    assert np.isfinite(runner.run(rows, 1)[0]).all()
