"""`pointmac train`, end to end, on a handful of views."""

import lzma
import re
import shutil
import subprocess
import sys
import time
from dataclasses import replace

import numpy as np
import pytest
import safetensors.torch
import torch
import trimesh
from scans import can, cluster_of, shipped_as, training_batch

from pointmac_ros import Completer, InputError
from pointmac_ros.cli.main import main
from pointmac_ros.model.checkpoint import load_checkpoint
from pointmac_ros.simulation.procedural import upright_shape
from pointmac_ros.training.dataset import Views
from pointmac_ros.training.draws import Draws
from pointmac_ros.training.gradients import differentiate
from pointmac_ros.training.optimiser import Optimiser
from pointmac_ros.training.pack import PACK, Pack
from pointmac_ros.training.preparation import SHARD
from pointmac_ros.training.process_group import ProcessGroup
from pointmac_ros.training.recipe import Recipe
from pointmac_ros.training.run import STATE, Run
from pointmac_ros.training.validation import validate

open3d = pytest.importorskip("open3d", reason="simulating views needs Open3D")
SMALL = ["--views", "48", "--validation-views", "12", "--batch-size", "4", "--threads", "1"]


@pytest.fixture(scope="module")
def prepared(tmp_path_factory):
    """Views of three families of meshes, and no training."""
    folder = tmp_path_factory.mktemp("training")
    for index, family in enumerate(["box", "can", "mug"] * 2):
        shape = upright_shape(family, np.random.default_rng(index))
        mesh = open3d.t.geometry.TriangleMesh(
            shape.vertices.astype("f4"), shape.triangles.astype("i4")
        )
        open3d.io.write_triangle_mesh(str(folder / f"{family}_{index}.ply"), mesh.to_legacy())
    command = ["train", "--out", str(folder / "run"), "--meshes", str(folder), *SMALL]
    assert main([*command, "--prepare-only"]) == 0
    return folder / "run"


def fresh_copy(prepared, folder):
    shutil.copytree(prepared, folder)
    return ["train", "--out", str(folder), "--threads", "1"]


def test_validation_families_are_not_trained_on(prepared):
    training, validation = (
        set(SHARD.read(prepared / f"views/{split}-0000.safetensors")[1]["families"])
        for split in ("training", "validation")
    )
    assert (len(validation), training ^ validation) == (1, {"box", "can", "mug"})


def test_each_hint_is_dropped_part_of_the_time(prepared):
    views = Views(prepared.glob("views/training-*"))
    batch = views.batch(np.arange(480) % 48, np.random.default_rng(0))
    assert all(0.4 < share < 0.95 for share in batch.scans.global_features[:, :3].mean(0))
    assert torch.cdist(batch.scans.points[:48], batch.points[:48]).amin(2).median() < 0.04


def test_training_lowers_the_error_without_open3d(prepared, tmp_path, device, caplog, monkeypatch):
    monkeypatch.setitem(sys.modules, "open3d", None)
    command = [*fresh_copy(prepared, tmp_path / "run"), "--device", device]
    views, errors = Views(prepared.glob("views/training-*")), []
    for steps in ("1", "30"):  # too few to carry over to the one shape that was kept aside
        assert main([*command, "--steps", steps]) == 0
        errors.append(validate(load_checkpoint(tmp_path / "run/model.safetensors"), views, 48))
    assert errors[1].unadapted < 0.8 * errors[0].unadapted
    assert len(re.findall(r"validation error [\d.]+%", caplog.text)) == 2
    (result,) = Completer.load(tmp_path / "run/model.safetensors").complete([cluster_of(can())])
    assert result.steps == 3


def test_a_killed_run_resumes_to_the_same_weights(prepared, tmp_path):
    options = ["--steps", "12", "--save-every", "0", "--device", "cpu"]
    command, state = (
        [*fresh_copy(prepared, tmp_path / "killed"), *options],
        tmp_path / "killed/state.safetensors",
    )
    with subprocess.Popen([sys.executable, "-m", "pointmac_ros", *command]) as process:
        while not state.exists() and process.poll() is None:
            time.sleep(0.01)
        process.kill()
    assert 0 < STATE.read(state)[1]["step"] < 12
    unbroken = [*fresh_copy(prepared, tmp_path / "whole"), *options]
    assert main([*command, "--loaders", "1"]) == main(unbroken) == 0
    killed, whole = (
        load_checkpoint(tmp_path / run / "model.safetensors") for run in ("killed", "whole")
    )
    torch.testing.assert_close(killed.state_dict(), whole.state_dict(), rtol=0, atol=1e-6)


def test_a_kill_during_simulation_leaves_no_worker_behind(tmp_path):
    command = ["train", "--out", str(tmp_path), "--validation-views", "12", "--threads", "2"]
    process = subprocess.Popen(
        [sys.executable, "-m", "pointmac_ros", *command], stdout=subprocess.PIPE
    )
    while not list(tmp_path.glob("views/*.safetensors")):
        assert process.poll() is None
        time.sleep(0.1)
    process.kill()
    process.communicate(timeout=30)  # the workers hold the pipe open for as long as they live
    assert len(Views(tmp_path.glob("views/validation-*"))) == 12


def test_two_processes_descend_the_mean_of_their_gradients(prepared, tmp_path, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node", "2"]
    torchrun += [
        "--rdzv-backend",
        "c10d",
        "--rdzv-endpoint",
        "127.0.0.1:0",
        "--local-addr",
        "127.0.0.1",
    ]
    command = [*fresh_copy(prepared, tmp_path / "run"), "--steps", "1", "--device", "cpu"]
    run = subprocess.run(
        [*torchrun, "-m", "pointmac_ros", *command], capture_output=True, text=True
    )
    assert run.returncode == 0, run.stderr
    assert run.stderr.count("validation error") == 1

    recipe, cpu = Recipe.for_run(prepared, {"steps": 1}, {}, ("steps",)), torch.device("cpu")
    views, network = Views(prepared.glob("views/training-*")), Run(prepared, recipe).progress()[0]
    groups = [ProcessGroup(cpu, rank, 2) for rank in (0, 1)]
    draws = [next(Draws(views, recipe, group, network.config).between(0, 1, 0)) for group in groups]
    assert not torch.equal(draws[0].batch.points, draws[1].batch.points)
    alone = Optimiser(network, recipe)
    first, second = (differentiate(network, draw, False).by_name for draw in draws)
    alone.step({name: (first[name] + second[name]) / 2 for name in first}, 0, ProcessGroup(cpu))
    shared = Run(tmp_path / "run", recipe).progress().optimiser
    torch.testing.assert_close(shared, alone.state(), rtol=1e-3, atol=1e-7)


def test_a_bad_step_is_skipped_but_a_diverged_run_stops():
    network = torch.nn.Linear(3, 3)
    optimiser, before = Optimiser(network, Recipe()), network.weight.clone()

    def take_bad_steps(count):
        for step in range(count):
            optimiser.step({"weight": torch.nan * before}, step, ProcessGroup(torch.device("cpu")))

    take_bad_steps(3)
    assert torch.equal(network.weight, before)
    with pytest.raises(InputError, match="diverged"):
        take_bad_steps(20)


def test_a_run_refuses_meshes_that_changed_under_it(tmp_path, capsys):
    trimesh.creation.box([20, 10, 8]).export(tmp_path / "part.stl")
    command = ["train", "--out", str(tmp_path / "run"), "--meshes", str(tmp_path), *SMALL]
    command += ["--from", "shipped", "--prepare-only"]
    assert main([*command, "--units", "cm"]) == main(command) == 0
    trimesh.creation.box([20, 10, 9]).export(tmp_path / "part.stl")
    assert main(command) == 1
    assert "have changed since" in capsys.readouterr().err


def test_a_false_start_does_not_bind_the_next_try(tmp_path):
    Recipe(units="mm").save(tmp_path)
    assert Recipe.for_run(tmp_path, {}, {}, ()).units == "mm"
    assert Recipe.for_run(tmp_path, {"units": "cm"}, {}, ()).units == "cm"


@pytest.mark.parametrize(
    ("options", "line"),
    [
        (["--seed", "5"], "was started with --seed 0, not 5"),
        (["--steps", "0"], "--steps must be at least 1"),
    ],
)
def test_a_wrong_option_is_one_line(prepared, options, line, capsys):
    assert main(["train", "--out", str(prepared), *options]) == 1
    (printed,) = capsys.readouterr().err.splitlines()
    assert line in printed


def test_a_mistyped_folder_leaves_nothing_behind(tmp_path, capsys):
    assert main(["train", "--out", str(tmp_path / "run"), "--meshes", str(tmp_path / "typo")]) == 1
    assert "typo is not a folder" in capsys.readouterr().err
    assert not list(tmp_path.iterdir())


def test_training_from_a_pack_needs_no_extra_but_tqdm(tmp_path):
    pytest.importorskip("mujoco", reason="settling scenes needs the physics extra")
    command = ["train", "--out", str(tmp_path), "--threads", "1"]
    assert (
        main(
            [*command, *SMALL, "--from", "shipped", "--no-exact", "--scenes", "8", "--prepare-only"]
        )
        == 0
    )
    absent = "h5py matplotlib mujoco open3d PIL pypcd4 rclpy rosbags scipy tensorboard trimesh"
    bare = f"import sys; sys.modules.update(dict.fromkeys({absent.split()}));"
    bare += "from pointmac_ros.cli.main import main; sys.exit(main(sys.argv[1:]))"
    subprocess.run([sys.executable, "-c", bare, *command, "--steps", "2"], check=True)
    assert STATE.read(tmp_path / "state.safetensors")[1]["step"] == 2


def test_a_pack_opens_compressed_or_as_version_1_and_is_refused_if_damaged(tmp_path):
    pytest.importorskip("mujoco", reason="settling scenes needs the physics extra")
    made = Pack.make([], 1.0, 3, np.random.default_rng(0))
    made.save(new := tmp_path / "new")
    tensors, details = PACK.read(new)
    plain = safetensors.torch.load(lzma.decompress(tensors["xz"].numpy().tobytes()))
    replace(PACK, version=1).write(old := tmp_path / "old", plain, **details)
    assert new.stat().st_size < 0.7 * old.stat().st_size
    for pack in map(Pack.load, (new, old)):
        found, expected = (p.scenes[-1].objects[-1].surface()[0] for p in (pack, made))
        np.testing.assert_allclose(found, expected, atol=0.01 * np.ptp(expected, axis=0).max())
    PACK.write(new, {"xz": tensors["xz"][:-100]}, **details)
    with pytest.raises(InputError, match="new is damaged"):
        Pack.load(new)


def test_a_deepened_network_starts_from_nearly_the_same_answers(tmp_path):
    shipped, scans = shipped_as("shipped"), training_batch(can()).scans
    blocks = shipped.config.encoder_blocks + 1
    deeper = Run(tmp_path, Recipe(start="shipped", blocks=blocks)).progress().network
    assert (len(deeper.trunk.blocks), len(deeper.decoder.blocks)) == (blocks, blocks)
    found, expected = (network(scans).centres for network in (deeper, shipped))
    assert (found - expected).norm(dim=-1).mean() < 0.02  # each block reads the frame once more
