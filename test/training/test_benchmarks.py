"""The benchmarks' protocols, on tiny sets in their formats."""

import json
import re
import shutil

import benchmark_sets as sets
import numpy as np
import pytest
from scans import mean_distance
from scipy.spatial import KDTree

from pointmac_ros.cli.main import main
from pointmac_ros.model.config import ModelConfig
from pointmac_ros.model.pcn import PCN
from pointmac_ros.training.benchmarks import BENCHMARKS
from pointmac_ros.training.benchmarks.catalogue import OPENERS, open_benchmark


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    folder = tmp_path_factory.mktemp("benchmarks")
    for write in (sets.write_pcn, sets.write_shapenet, sets.write_mvp, sets.write_kitti):
        write(folder)
    return folder


def sample_of(data, name, split, index, seed=0):
    return open_benchmark(name, data, split).sample(index, np.random.default_rng(seed))


def evaluated(tmp_path, *arguments):
    assert main(["evaluate", *map(str, arguments), "--json", str(tmp_path / "scores.json")]) == 0
    return json.loads((tmp_path / "scores.json").read_text())["results"]


def test_the_command_offers_every_benchmark():
    assert tuple(OPENERS) == BENCHMARKS


def test_pcn_inputs_are_subsampled_and_never_renormalised(data):
    sample = sample_of(data, "pcn", "test", 2)
    assert (sample.category, len(sample.partial)) == ("lamp", 2048)
    assert mean_distance(sample.partial, sets.partial(2, 0, 3000)) == 0
    np.testing.assert_array_equal(sample.complete, sets.whole(2, 16_384))
    assert len(open_benchmark("pcn-cars", data, "test")) == 2


def test_pcn_training_draws_a_view_and_mirrors_both_clouds_in_x_and_z(data):
    views, mirrors = set(), set()
    for seed in range(40):
        partial, complete, *_ = sample_of(data, "pcn", "train", 0, seed)
        mirror = complete[0] / sets.whole(0, 16_384)[0]
        mirrors.add(tuple(mirror))
        views.add(
            next(v for v in range(8) if not mean_distance(partial * mirror, sets.partial(0, v)))
        )
    assert views == set(range(8))
    assert mirrors == {(x, 1, z) for x in (-1, 1) for z in (-1, 1)}


@pytest.mark.parametrize(
    ("index", "difficulty", "removed", "viewpoint"),
    [
        (0, "simple", 2048, [1, 1, 1]),
        (9, "moderate", 4096, [1, 1, -1]),
        (47, "hard", 6144, [-1] * 3),
    ],
)
def test_shapenet_removes_the_points_nearest_to_a_corner(
    data, index, difficulty, removed, viewpoint
):
    sample = sample_of(data, "shapenet-55", "test", index)
    assert (sample.difficulty, len(np.unique(sample.partial, axis=0))) == (difficulty, 2048)
    assert sample.complete.mean(0) == pytest.approx(0, abs=1e-9)
    assert np.linalg.norm(sample.complete, axis=1).max() == pytest.approx(1)
    rest = sample.complete[KDTree(sample.complete).query(viewpoint, 8192)[1][removed:]]
    assert mean_distance(sample.partial, rest) == 0
    assert KDTree(sample.partial).query(rest)[0].max() < 0.05


@pytest.mark.parametrize(("name", "count"), [("mvp", 2048), ("mvp-4096", 4096)])
def test_mvp_pairs_26_views_with_each_shape(data, name, count):
    for index, shape, category in [(25, 0, "car"), (26, 2, "lamp")]:
        sample = sample_of(data, name, "test", index)
        assert sample.category == category
        np.testing.assert_array_equal(sample.partial, sets.partial(shape, index % 26, 2048))
        np.testing.assert_array_equal(sample.complete, sets.whole(shape, count))


@pytest.mark.parametrize("index", [0, 1])
def test_kitti_cars_are_posed_by_their_boxes(data, index):
    assert (
        mean_distance(sample_of(data, "kitti", "test", index).partial, sets.partial(index, 0))
        < 1e-6
    )


@pytest.mark.parametrize(
    ("name", "samples", "squared"),
    [
        ("pcn", 3, "CD-l2 x1000"),
        ("shapenet-unseen21", 24, "CD-l2 x1000"),
        ("mvp", 52, "CD-l2 x10000"),
    ],
)
def test_evaluate_reports_by_category(data, tmp_path, capsys, name, samples, squared):
    (scores,) = evaluated(tmp_path, name, data, "--steps", 0).values()
    assert list(scores["overall"]) == ["CD-l1 x1000", squared, "F-score", "samples"]
    assert scores["overall"]["samples"] == samples
    assert 0 < scores["overall"]["CD-l1 x1000"] < 200
    assert len(scores["difficulties"]) == (3 if "shapenet" in name else 0)
    row = rf"\| lamp +\| {scores['categories']['lamp']['CD-l1 x1000']:.3f}"
    assert re.search(row, capsys.readouterr().out)


def test_kitti_gets_fidelity_and_mmd(data, tmp_path):
    (scores,) = evaluated(tmp_path, "kitti", data, "--reference", data).values()
    assert 0 < scores["overall"]["Fidelity x1000"] < scores["overall"]["MMD x1000"]


@pytest.mark.parametrize(
    ("name", "preset"), [("shapenet-34", "shipped"), ("mvp", "pcn"), ("pcn-cars", "static")]
)
def test_training_on_a_benchmark_lowers_its_error(data, tmp_path, name, preset):
    command = ["train", "--out", str(tmp_path), "--benchmark", name, "--data", str(data)]
    command += ["--preset", preset, "--batch-size", "1", "--validation-views", "1"]
    errors = []
    for steps in ("1", "16"):
        assert main([*command, "--steps", steps]) == 0
        checkpoint = tmp_path / "model.safetensors"
        (scores,) = evaluated(
            tmp_path, name, data, "--checkpoint", checkpoint, "--limit", 2
        ).values()
        errors.append(scores["overall"]["CD-l1 x1000"])
    assert errors[1] < 0.8 * errors[0]


def test_views_of_one_shape_are_one_subject(data):
    for name, views in [("mvp", 26), ("shapenet-55", 24)]:
        first, last, other = (sample_of(data, name, "test", i) for i in (0, views - 1, views))
        assert first.subject == last.subject != other.subject


def test_a_file_that_a_loader_misses_is_one_line(data, tmp_path, capsys):
    shutil.copytree(data, tmp_path, dirs_exist_ok=True)
    for view in tmp_path.glob("train/partial/*/b/*.pcd"):
        view.unlink()
    command = ["train", "--out", str(tmp_path / "run"), "--benchmark", "pcn", "--loaders", "1"]
    assert main([*command, "--data", str(tmp_path), "--batch-size", "16"]) == 1
    printed = capsys.readouterr().err
    assert "training:" in printed
    assert "expected the file" in printed
    assert "Traceback" not in printed


def test_the_baseline_has_the_published_size():
    assert sum(weight.numel() for weight in PCN(ModelConfig("pcn")).parameters()) == 6_861_059


@pytest.mark.parametrize("fault", ["missing", "garbled"])
@pytest.mark.parametrize(
    ("name", "file"),
    [
        ("pcn", "PCN.json"),
        ("pcn", f"test/partial/{sets.CAR}/b/00.pcd"),
        ("shapenet-55", f"shapenet_pc/{sets.LAMP}-c.npy"),
        ("mvp", "MVP_Test_CP.h5"),
        ("kitti", "bboxes/frame_0_car_1.txt"),
    ],
)
def test_a_wrong_layout_names_the_file(data, tmp_path, capsys, name, file, fault):
    shutil.copytree(data, tmp_path, dirs_exist_ok=True, ignore=shutil.ignore_patterns("mvp_*"))
    (tmp_path / file).unlink() if fault == "missing" else (tmp_path / file).write_text("[1, 2")
    assert main(["evaluate", name, str(tmp_path)]) == 1
    assert str(tmp_path / file) in capsys.readouterr().err.splitlines()[-1]
