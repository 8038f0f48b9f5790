"""`pointmac evaluate` on scans with ground truth, and `pointmac ablate`."""

import json

import numpy as np
import pytest
from scans import HINTS, block, can, mean_distance, seen

from pointmac_ros import Cluster, InputError
from pointmac_ros.cli.main import main
from pointmac_ros.model.checkpoint import load_checkpoint
from pointmac_ros.training.evaluation.ablation import ROWS
from pointmac_ros.training.evaluation.sets import donors
from pointmac_ros.training.run import STATE


@pytest.fixture
def scans(tmp_path):
    (tmp_path / "scans").mkdir()
    for shape in (can, block):
        arrays = {"points": seen(shape()), "complete": shape()[0], "label": shape.__name__}
        np.savez(tmp_path / "scans" / shape.__name__, **arrays, **HINTS)
    return tmp_path / "scans"


def evaluated(scans, *options):
    report = scans.parent / "scores.json"
    assert main(["evaluate", "scans", str(scans), "--json", str(report), *options]) == 0
    return json.loads(report.read_text())["results"]


def test_figures_replace_earlier_ones_but_no_input(scans, capsys):
    command = ["evaluate", "scans", str(scans), "--steps", "0", "--limit", "1", "--json"]
    assert [main([*command, str(scans / "scores.json")]) for _ in range(2)] == [0, 0]
    before = (scans / "can.npz").read_bytes()
    assert main([*command, str(scans / "can.npz")]) == 1
    assert "over the input" in capsys.readouterr().err
    assert (scans / "can.npz").read_bytes() == before


def test_scans_are_scored_in_millimetres_with_gains_and_a_control(scans, completer):
    unadapted, adapted, swapped = evaluated(scans, "--steps", "0", "3", "--swap").values()
    (result,), truth = completer.complete([Cluster(seen(can()), **HINTS)], steps=0), can()[0]
    plain = 500 * (mean_distance(result.points, truth) + mean_distance(truth, result.points))
    assert unadapted["categories"]["can"]["CD-l1 mm"] == pytest.approx(plain, rel=0.15)
    before, after = (scores["overall"]["CD-l1 mm"] for scores in (unadapted, adapted))
    assert adapted["gain"]["mean"] == pytest.approx(100 * (1 - after / before))
    assert swapped["overall"]["CD-l1 mm"] not in (before, after)
    assert 0.3 < adapted["uncertainty"]["stated over true"] < 3


def test_the_control_never_uses_the_same_object():
    subjects = "abacabad"
    assert all(subjects[j] != subjects[i] for i, j in enumerate(donors(subjects)))
    with pytest.raises(InputError, match="at least two objects"):
        donors("aaa")


def test_a_scan_that_was_not_completed_is_counted(scans, caplog):
    np.savez(scans / "mm", points=1000 * seen(can()), complete=1000 * can()[0], label=b"tin")
    assert list(evaluated(scans)["steps=3"]["categories"]) == ["block", "can", "tin"]
    assert "1 of 3 are too_large, and scored as measured; are they in metres?" in caplog.text


def test_a_shifted_sensor_scores_worse(scans):
    (plain,), (shifted,) = (evaluated(scans, *more).values() for more in ([], ["--shift"]))
    assert shifted["overall"]["CD-l1 mm"] > 1.1 * plain["overall"]["CD-l1 mm"]


def test_a_scan_with_only_a_box_is_scored_by_overlap(scans):
    (scans / "can.npz").unlink()
    errors = []
    for yaw in (0, np.pi / 2):
        box = [0, 0, 0.1, 0.16, 0.07, 0.2, yaw]
        np.savez(scans / "block", points=seen(block()), box=box, **HINTS)
        errors.append(evaluated(scans)["steps=3"]["overall"]["1 - box IoU"])
    assert errors[0] < 0.35 < 0.6 < errors[1]


@pytest.mark.parametrize(
    ("arrays", "cause"),
    [
        ({"points": np.ones((9, 3))}, "must hold `points`, and `complete` or `box`"),
        ({"points": np.ones((9, 2)), "box": np.ones(7)}, "(N, 3)"),
        ({"points": np.ones((9, 3)), "box": np.full(7, np.nan)}, "box must be finite"),
        ({"points": np.array([{}]), "box": np.ones(7)}, "plain arrays"),
    ],
)
def test_a_wrong_scan_is_named(scans, capsys, arrays, cause):
    np.savez(scans / "wrong", **arrays)
    assert main(["evaluate", "scans", str(scans)]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert "wrong.npz" in line
    assert cause in line


def test_the_ablation_trains_every_variant_for_equally_long(scans, tmp_path):
    pytest.importorskip("open3d", reason="simulating views needs Open3D")
    out = tmp_path / "ablation"
    command = ["ablate", "--out", str(out), "--scans", str(scans), "--draws", "1", "--steps", "4"]
    command += ["--views", "12", "--validation-views", "13", "--batch-size", "2"]
    assert main(command) == 0
    assert {STATE.read(out / row.run / "state.safetensors")[1]["step"] for row in ROWS} == {4}
    moved = {
        run: load_checkpoint(out / run / "model.safetensors").bi_aux.lambdas.ne(1).any().item()
        for run in ("shipped", "paper", "no-meta", "no-calibration")
    }
    assert moved == {"shipped": True, "paper": True, "no-meta": False, "no-calibration": False}
    figures = json.loads((out / "ablation.json").read_text())
    assert list(figures) == ["new procedural shapes", "under shift", "scans"]
    assert all(row.name in (out / "ablation.md").read_text() for row in ROWS)
    checkpoint = str(out / "static/model.safetensors")
    (static,) = evaluated(scans, "--checkpoint", checkpoint).values()
    assert figures["scans"]["Static"]["error"] == pytest.approx(static["overall"]["CD-l1 mm"])


def test_the_ablation_in_clutter_scores_whole_frames(tmp_path):
    pytest.importorskip("mujoco", reason="settling scenes needs the physics extra")
    command = ["ablate", "--out", str(tmp_path), "--scenes", "4", "--steps", "2"]
    assert (
        main([*command, "--meta-share", "0.5", "--validation-views", "2", "--batch-size", "2"]) == 0
    )
    (figures,) = json.loads((tmp_path / "ablation.json").read_text()).values()
    assert all(0 < figures[row.name]["error"] < 100 for row in ROWS)
    reading = {
        row.run
        for row in ROWS
        if load_checkpoint(tmp_path / row.run / "model.safetensors").config.reads_reference
    }
    assert reading == {"shipped", "no-meta", "no-calibration"}


def test_a_twin_in_the_frame_gains_what_another_objects_steps_do_not(tmp_path):
    from stage import CAMERA, LYING, STANDING, shoot, surface_of

    shot, report = shoot([STANDING, LYING]), tmp_path / "scores.json"
    arrays = {
        "depth": shot.depth,
        "K": CAMERA.matrix,
        "labels": shot.mask,
        "up": shot.pose.rotation[2],
    }
    for label, shape in enumerate([STANDING, LYING], 1):
        arrays[f"truth_{label}"] = shot.pose.inverse().apply(surface_of(shape))
    np.savez(tmp_path / "frame", **arrays)
    command = ["evaluate", "frames", str(tmp_path), "--steps", "0", "3", "--swap"]
    assert main([*command, "--json", str(report)]) == 0
    _, adapted, swapped = json.loads(report.read_text())["results"].values()
    assert swapped["gain"]["mean"] < 0 and adapted["gain"]["mean"] > 5


def test_frames_are_scored_through_the_pipeline(tmp_path, capsys):
    from stage import CAMERA, CAN, CARTON, pipeline_with, shoot, surface_of

    shapes = [CAN.moved([0, -0.1, 0]), CARTON.moved([0, 0.1, 0])]
    shot, report = shoot(shapes), tmp_path / "scores.json"
    truth = shot.pose.inverse().apply(surface_of(shapes[0]))
    arrays = {"depth": shot.depth, "K": CAMERA.matrix, "labels": shot.mask}
    np.savez(tmp_path / "frame", **arrays, truth_1=truth, name_1="can")
    command, errors = ["evaluate", "frames", str(tmp_path), "--steps", "0"], []
    for options in ([], ["--bleed"]):
        assert main([*command, "--json", str(report), *options]) == 0
        (scores,) = json.loads(report.read_text())["results"].values()
        errors.append(scores["categories"]["can"]["CD-l1 mm"])
    points = pipeline_with().complete(shot.frame(up=None))[0].completion.points
    plain = 500 * (mean_distance(points, truth) + mean_distance(truth, points))
    assert (errors[0] != errors[1], errors[0]) == (True, pytest.approx(plain, rel=0.15))

    np.savez(tmp_path / "frame", **arrays, truth_7=truth)
    assert main(command) == 1
    assert "frame.npz: it has `truth_7`, but no measured pixel" in capsys.readouterr().err
