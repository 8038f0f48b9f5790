import re
import subprocess

import numpy as np
import pytest
from robot import POINTMAC

from pointmac_ros.messages.records import labelled_records

pypcd4 = pytest.importorskip("pypcd4", reason="the demo needs the tools extra")
image = pytest.importorskip("matplotlib.image", reason="the demo needs the tools extra")


def demo(folder, *arguments):
    return subprocess.run(
        [POINTMAC, "demo", *arguments], cwd=folder, capture_output=True, text=True
    )


def assert_shows_inferred_points_on_the_right_only(path):
    pixels = image.imread(path)[60:]
    left, right = np.array_split(pixels[..., 0] > pixels[..., 2] + 0.1, 2, axis=1)
    assert (left.sum(), right.sum() > 2000) == (0, True)


def test_the_simulated_scene(tmp_path):
    pytest.importorskip("open3d", reason="simulating a scene needs Open3D")
    run = demo(tmp_path)
    assert run.returncode == 0, run.stderr
    before, after = np.array(re.findall(r"([\d.]+) mm +([\d.]+) mm", run.stdout), float).T
    assert (len(before), (after < before).all()) == (8, True)
    assert re.search(r"Latency .* \d+ ms", run.stdout)
    assert_shows_inferred_points_on_the_right_only(tmp_path / "demo.png")


def test_a_users_file_with_its_table(tmp_path, tabletop):
    records = labelled_records(tabletop.frame)
    names, path = records.dtype.names, tmp_path / "my scene.pcd"
    kinds = [records.dtype[name] for name in names]
    pypcd4.PointCloud.from_points([records[name] for name in names], names, kinds).save(path)
    run = demo(tmp_path, path.name, "--picture", "out/mine.png")
    assert run.returncode == 0, run.stderr
    assert "labels [0] as the table" in run.stderr
    assert re.findall(r"^(\d) +completed", run.stdout, re.MULTILINE) == list("12345")
    assert_shows_inferred_points_on_the_right_only(tmp_path / "out/mine.png")


def test_a_missing_file_is_one_line(tmp_path):
    run = demo(tmp_path, "absent.pcd")
    assert (run.returncode, run.stderr) == (1, "pointmac: absent.pcd is not a file\n")
