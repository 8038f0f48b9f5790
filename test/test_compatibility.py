"""What release abfe168 offered, and what users stored with it."""

import hashlib
import importlib
import re
import shutil
from dataclasses import fields
from pathlib import Path

import numpy as np
import pytest
from scans import can, cluster_of, mean_distance

import pointmac_ros
from pointmac_ros import Completer, Limits
from pointmac_ros.cli.main import main
from pointmac_ros.completion import postprocess
from pointmac_ros.model.fused.patches import sample
from pointmac_ros.pipeline.settings import Settings

RELEASED, ROOT = Path(__file__).with_name("released"), Path(__file__).parents[1]
NAMES = {
    "": "AdaptationState Box Cluster Completer Completion InputError Limits Status",
    ".geometry.grasps": "antipodal_grasp",
    ".messages.geometry": "fill_vector pose_of",
    ".messages.records": "vectors",
    ".ros.environment": "require_ros",
}


def test_its_names_can_be_imported():
    assert set(NAMES[""].split()) <= set(pointmac_ros.__all__)
    for module, names in NAMES.items():
        for name in names.split():
            assert callable(getattr(importlib.import_module(f"pointmac_ros{module}"), name))


def test_its_parameter_file_opens_whole():
    yaml = pytest.importorskip("yaml", reason="PyYAML comes with ROS")
    given = yaml.safe_load((RELEASED / "completion.yaml").read_text())["/**"]["ros__parameters"]
    changed = [f.name for f in fields(Settings) if getattr(Settings(**given), f.name) != f.default]
    assert changed == ["reliability", "surface_points"]


def test_its_commands_keep_their_flags(capsys):
    for command, *flags in map(str.split, (RELEASED / "flags.txt").read_text().splitlines()):
        with pytest.raises(SystemExit):
            main([command, "--help"])
        assert set(flags) <= set(re.findall(r"--[\w-]+", capsys.readouterr().out))


def test_its_messages_keep_their_fields():
    """Recorded bags could not be read otherwise."""
    for name, digest in map(str.split, (RELEASED / "messages.txt").read_text().splitlines()):
        words = re.sub("#.*", "", (ROOT / name).read_text()).split()
        assert hashlib.sha256(" ".join(words).encode()).hexdigest() == digest, name


def test_its_checkpoint_gives_its_surface(monkeypatch):
    def distance(samples):
        limits = Limits(surface_points=samples)
        completer = Completer.load(RELEASED / "run/model.safetensors", "cpu", limits)
        (result,) = completer.complete([cluster_of(can())], steps=1)
        return mean_distance(result.points[~result.observed], np.load(RELEASED / "answer.npy"))

    assert distance(4096) < 0.002
    monkeypatch.setattr(postprocess, "sample_by_certainty", sample)  # at that release's places
    assert distance(2048) < 1e-4


def test_its_training_run_resumes(tmp_path):
    from pointmac_ros.training.run import STATE

    run = shutil.copytree(RELEASED / "run", tmp_path / "run")
    before, _ = STATE.read(run / "state.safetensors")
    before = {name: tensor.clone() for name, tensor in before.items()}
    assert main(["train", "--out", str(run), "--steps", "4", "--device", "cpu"]) == 0
    after, details = STATE.read(run / "state.safetensors")
    assert (details["step"], before.keys() <= after.keys()) == (4, True)
