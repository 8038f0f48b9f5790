"""`pointmac train --from`, on parts as a CAD program would export them."""

import re

import numpy as np
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from pointmac_ros.cli.main import main
from pointmac_ros.training.simulator.meshes import read_meshes
from pointmac_ros.training.simulator.procedural import cuboid
from pointmac_ros.training.simulator.shapes import join

open3d = pytest.importorskip("open3d", reason="reading meshes needs Open3D")


def write_cross(path, scale):
    """Two upright fins, 0.2 m by 0.16 m and 0.1 m tall."""
    shape = join([cuboid(0.2, 0.01, 0.1), cuboid(0.01, 0.16, 0.1)]).scaled([scale] * 3)
    if path.suffix == ".glb":
        shape = shape.turned("x", -np.pi / 2)
    mesh = open3d.t.geometry.TriangleMesh(shape.vertices.astype("f4"), shape.triangles.astype("i4"))
    assert open3d.io.write_triangle_mesh(str(path), mesh.to_legacy().compute_vertex_normals())


@pytest.mark.parametrize(
    ("suffix", "units", "scale"),
    [(".stl", "mm", 1000), (".obj", "in", 1 / 0.0254), (".ply", "cm", 100), (".glb", "", 1)],
)
def test_every_format_and_unit_gives_the_same_part(tmp_path, suffix, units, scale):
    write_cross(tmp_path / f"cross{suffix}", scale)
    (shape,) = read_meshes(tmp_path, units)
    assert shape.extent == pytest.approx([0.2, 0.16, 0.1], rel=1e-3)


def test_millimetres_are_noticed_and_fine_tuning_then_helps(tmp_path, capsys, caplog):
    write_cross(tmp_path / "cross.stl", 1000)
    command = ["train", "--out", str(tmp_path / "run"), "--meshes", str(tmp_path)]
    command += ["--from", "shipped", "--views", "240", "--validation-views", "24"]
    command += ["--steps", "30", "--batch-size", "8"]
    assert main(command) == 1
    assert "suggests millimetres; say which with --units" in capsys.readouterr().err
    assert main([*command, "--units", "mm"]) == 0
    assert float(re.search(r"fine-tuning removed (\S+)%", caplog.text)[1]) > 15

    curves = EventAccumulator(str(tmp_path / "run/tensorboard")).Reload()
    assert [point.step for point in curves.Scalars("loss/chamfer")] == list(range(1, 31))
    assert [point.step for point in curves.Scalars("loss/adaptation")] == list(range(25, 31))
    assert f"{curves.Scalars('validation/adapted')[-1].value:.3%} after" in caplog.text
