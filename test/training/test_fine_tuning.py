"""`pointmac train --from`, on parts as a CAD program would export them."""

import re

import numpy as np
import pytest
import trimesh
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from pointmac_ros.cli.main import main
from pointmac_ros.training.meshes import read_meshes

pytest.importorskip("open3d", reason="simulating views needs Open3D")


def write_cross(path, scale):
    """An assembly of two upright fins, 0.2 m by 0.16 m and 0.1 m tall."""
    scene = trimesh.Scene()
    for length, yaw in [(0.2, 0), (0.16, np.pi / 2)]:
        pose = trimesh.transformations.euler_matrix(0, 0, yaw) @ np.diag([scale] * 3 + [1])
        if path.suffix == ".glb":  # which has y up
            pose = trimesh.transformations.euler_matrix(-np.pi / 2, 0, 0) @ pose
        scene.add_geometry(trimesh.creation.box([length, 0.01, 0.1]), transform=pose)
    scene.export(path)


@pytest.mark.parametrize(
    ("suffix", "units", "scale"),
    [(".stl", "mm", 1000), (".obj", "in", 1 / 0.0254), (".ply", "cm", 100), (".glb", "", 1)],
)
def test_every_format_and_unit_gives_the_same_part(tmp_path, suffix, units, scale):
    write_cross(tmp_path / f"cross{suffix}", scale)
    (shape,) = read_meshes(tmp_path, units)
    assert shape.extent == pytest.approx([0.2, 0.16, 0.1], rel=1e-3)


def test_faces_with_four_corners_count_too(tmp_path):
    corners = "v 0 0 0\nv 1 0 0\nv 1 1 0\nv 0 1 0\nv 0.5 0.5 1\n"
    (tmp_path / "pyramid.obj").write_text(f"{corners}f 1 2 3 4\nf 1 2 5\nf 2 3 5\nf 3 4 5\nf 4 1 5")
    (shape,) = read_meshes(tmp_path)
    assert np.linalg.norm(shape.area_vectors(), axis=1).sum() == pytest.approx(1 + np.sqrt(5))


def test_millimetres_are_noticed_and_fine_tuning_then_helps(tmp_path, capsys, caplog):
    write_cross(tmp_path / "cross.stl", 1000)
    command = ["train", "--out", str(tmp_path / "run"), "--meshes", str(tmp_path)]
    command += ["--from", "shipped", "--views", "240", "--validation-views", "24"]
    command += ["--steps", "30", "--batch-size", "8"]
    assert main(command) == 1
    assert "suggests millimetres; say which with --units" in capsys.readouterr().err
    assert main([*command, "--units", "mm"]) == 0
    assert float(re.search(r"fine-tuning removed (\S+)%", caplog.text)[1]) > 10

    curves = EventAccumulator(str(tmp_path / "run/tensorboard")).Reload()
    assert [point.step for point in curves.Scalars("loss/chamfer")] == list(range(1, 31))
    assert [point.step for point in curves.Scalars("loss/adaptation")] == list(range(25, 31))
    assert f"{curves.Scalars('validation/adapted')[-1].value:.3%} after" in caplog.text
