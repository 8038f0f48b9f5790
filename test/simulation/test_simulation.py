import re

import numpy as np
import pytest
import trimesh
from scans import mean_distance

from pointmac_ros import InputError
from pointmac_ros.geometry.depth_image import Camera, DepthImage
from pointmac_ros.geometry.poses import Pose, looking_at, rotation_about
from pointmac_ros.geometry.search import distances_to
from pointmac_ros.geometry.shapes import Shape, join
from pointmac_ros.simulation.lone_views import depth_view, lidar_view
from pointmac_ros.simulation.physics import settle
from pointmac_ros.simulation.procedural import MAKERS, cuboid, upright_shape
from pointmac_ros.simulation.raycasting import RayCaster
from pointmac_ros.simulation.rendering import render
from pointmac_ros.simulation.scenes import arrange, table
from pointmac_ros.training.meshes import family_of, held_out, read_meshes
from pointmac_ros.training.shards import specimen_of

pytest.importorskip("open3d", reason="ray casting needs Open3D")
TETRAHEDRON = "v 0 0 0\nv {0} 0 0\nv 0 {0} 0\nv 0 0 {0}\nf 1 2 3\nf 1 2 4\nf 1 3 4\nf 2 3 4\n"


def test_the_true_surface_has_no_inner_faces_and_faces_outward():
    outer = cuboid(1, 1, 1)
    inside_out = Shape(outer.vertices, outer.triangles[:, ::-1])
    shape = join([inside_out, cuboid(0.5, 0.5, 0.5).moved([0, 0, 0.25])]).moved([0, 0, -0.5])
    surface = RayCaster([shape]).outer_surface(shape, 512, np.random.default_rng(0))
    assert np.abs(surface[:, :3]).max(1).min() > 0.49
    assert (surface[:, :3] * surface[:, 3:]).sum(1).min() > 0.45


@pytest.mark.parametrize("sensor", [depth_view, lidar_view])
def test_a_sensor_sees_the_near_side_of_the_surface(sensor):
    shape, rng = cuboid(1, 1, 1, power=2), np.random.default_rng(0)
    caster = RayCaster([shape])
    surface = caster.outer_surface(shape, 2048, rng)[:, :3]
    for _ in range(10):
        points, origin = sensor(shape, rng)
        assert mean_distance(points, surface) < 0.05
        assert (points.mean(0) - [0, 0, 0.5]) @ (origin - [0, 0, 0.5]) > 0


def test_a_lidar_sometimes_sees_into_a_vehicle_but_only_through_its_windows():
    van, rng = cuboid(5, 2, 2), np.random.default_rng(0)
    points = np.concatenate([lidar_view(van, rng)[0] for _ in range(40)])
    inner = points[(np.abs(points - [0, 0, 1]) < [2.3, 0.8, 0.85]).all(1)]
    assert 0.002 < len(inner) / len(points) < 0.1
    assert np.quantile(inner[:, 2], 0.05) > 0.8


def test_a_vehicle_is_often_seen_end_on_and_often_has_one_end_hidden():
    van, rng = cuboid(5, 2, 2), np.random.default_rng(0)
    views = [lidar_view(van, rng) for _ in range(200)]
    end_on = [abs(origin[1]) < 0.2 * abs(origin[0]) for _, origin in views]
    assert 0.35 < np.mean(end_on) < 0.6  # against an eighth, from any bearing alike
    sides = [points for points, origin in views if abs(origin[1]) > abs(origin[0])]
    lengths = [np.ptp(points[points[:, 2] < 1.1, 0]) for points in sides if len(points) > 100]
    assert 0.2 < np.mean(np.array(lengths) < 4) < 0.5


def test_a_housing_has_a_pocket_and_a_floor():
    for seed in range(10):
        shape = upright_shape("housing", rng := np.random.default_rng(seed))
        points = RayCaster([shape]).outer_surface(shape, 1024, rng)
        levels = points[np.abs(points[:, 5]) > 0.99, 2] / shape.extent[2]
        assert levels.min() < 0.01 and levels.max() > 0.99
        assert np.mean(np.abs(levels - 0.5) < 0.45) > 0.03


@pytest.mark.parametrize("family", MAKERS)
def test_procedural_shapes_rest_on_the_floor_at_a_plausible_size(family):
    for seed in range(20):
        shape = upright_shape(family, np.random.default_rng(seed))
        assert shape.vertices[:, 2].min() == 0
        assert 0.02 < shape.diagonal < 7


def test_variants_share_a_family_and_families_are_held_out_whole():
    assert {family_of(name) for name in ["a_cups", "b_cups", "Cup2", "cupB_01"]} == {"cup"}
    shapes = [Shape(None, None, family) for family in "aabbccdd"]
    assert len(held_out(shapes)) == 1
    assert held_out(shapes[::-1]) == held_out(shapes)
    assert held_out(shapes[:2]) == set()


def box_as_text(kind):
    options = {"encoding": "ascii"} if kind == "ply" else {}
    text = trimesh.creation.box([0.2, 0.1, 0.05]).export(file_type=kind, **options)
    return re.sub(rb"#.*\n", b"", text if kind == "ply" else text.encode())


@pytest.mark.parametrize("kind", ["obj", "ply", "off"])
@pytest.mark.parametrize(
    "saved",
    [
        lambda text: b"\xef\xbb\xbf" + text,
        lambda text: text.replace(b" ", b"\t"),
        lambda text: text.replace(b"\n", b" \r\n\r\n  "),
        lambda text: text.replace(b"comment", b"comment Geh\xe4use"),
    ],
    ids=["byte order mark", "tabs", "spacing", "latin-1"],
)
def test_a_text_mesh_reads_the_same_however_it_was_saved(tmp_path, kind, saved):
    (tmp_path / f"box.{kind}").write_bytes(saved(box_as_text(kind)))
    (shape,) = read_meshes(tmp_path)
    assert shape.extent == pytest.approx([0.2, 0.1, 0.05])
    assert np.linalg.norm(shape.area_vectors(), axis=1).sum() == pytest.approx(0.07)


@pytest.mark.parametrize("kind", ["ply", "off"])
def test_a_mesh_that_was_cut_short_is_skipped(tmp_path, caplog, kind):
    (tmp_path / f"box.{kind}").write_bytes(b"\n".join(box_as_text(kind).strip().split(b"\n")[:-3]))
    with pytest.raises(InputError, match="holds no usable mesh"):
        read_meshes(tmp_path)
    assert "promises 12 faces, but holds 9" in caplog.text


def test_a_vertex_that_no_triangle_uses_does_not_lift_the_part(tmp_path):
    box = trimesh.creation.box([0.2, 0.1, 0.05])
    vertices = np.r_[[[0, 0, -3]], box.vertices]
    trimesh.Trimesh(vertices, box.faces + 1, process=False).export(tmp_path / "box.ply")
    assert read_meshes(tmp_path)[0].extent == pytest.approx([0.2, 0.1, 0.05])


def test_unusable_meshes_are_named_and_skipped(tmp_path, caplog):
    files = {"good.OBJ": TETRAHEDRON.format(0.1), "huge.obj": TETRAHEDRON.format(100)}
    files |= {"point.obj": TETRAHEDRON.format(0), "noise.ply": "not a mesh", "empty.stl": ""}
    files |= {
        "nan.obj": TETRAHEDRON.format("nan"),
        "torn.obj": "v 0 0 0\nf 1 2 3",
        "cut.glb": "glTF",
    }
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    assert [shape.family for shape in read_meshes(tmp_path, "m")] == ["good"]
    assert [name for name in files if name not in caplog.text] == ["good.OBJ"]
    (tmp_path / "good.OBJ").unlink()
    with pytest.raises(InputError, match="holds no usable mesh"):
        read_meshes(tmp_path, "m")


def test_the_rasteriser_draws_what_open3d_casts():
    shapes = [
        cuboid(4, 4, 0.02).moved([0, 0, -0.02]),
        upright_shape("mug", np.random.default_rng(0)),
    ]
    pose, camera = (
        looking_at(np.array([0, 0, 0.05]), np.array([0.3, 0.1, 0.25])),
        Camera(90, 90, 40, 30),
    )
    rays = DepthImage(np.ones((60, 80)), camera).points(np.arange(4800))
    hits = RayCaster(shapes).cast(pose.translation, pose.turn(rays))
    found = render(shapes, pose, camera, (60, 80))
    assert (
        np.isclose(found.depth.ravel(), np.nan_to_num(hits.ranges, posinf=0), atol=1e-4).mean()
        > 0.998
    )


@pytest.mark.parametrize("kind", ["table", "stack", "shelf", "bin", "identical"])
def test_objects_settle_on_what_is_under_them(kind):
    pytest.importorskip("mujoco", reason="settling scenes needs the physics extra")
    rng = np.random.default_rng(0)
    scene = arrange(kind, lambda: specimen_of(upright_shape("box", rng), rng), rng)
    lowest = [item.shape.vertices[:, 2].min() for item in scene.objects]
    assert len(lowest) > 3 and min(lowest) > -0.01
    surfaces = [item.surface()[0] for item in scene.objects]
    raised = [n for n, height in enumerate(lowest) if height > 0.005]
    assert bool(raised) == (kind not in ("table", "shelf"))
    for n in raised:
        others = np.concatenate(surfaces[:n] + surfaces[n + 1 :])
        assert distances_to(surfaces[n], others).min() < 0.005


def test_a_tilted_block_that_is_dropped_comes_to_lie_flat_on_the_one_under_it():
    pytest.importorskip("mujoco", reason="settling scenes needs the physics extra")
    shapes = [cuboid(0.2, 0.2, 0.05), cuboid(0.08, 0.06, 0.02)]
    dropped = Pose(rotation_about(np.array([1.0, 0, 0]), 0.4), np.array([0, 0, 0.12]))
    _, pose = settle(shapes, [Pose(), dropped], [table(1.0)], False)
    heights = pose.apply(shapes[1].vertices)[:, 2]
    assert [heights.min(), heights.max()] == pytest.approx([0.05, 0.07], abs=0.002)


def test_some_plates_are_thin():
    plates = [upright_shape("plate", np.random.default_rng(seed)) for seed in range(40)]
    assert np.mean([plate.extent.min() < 0.003 for plate in plates]) > 0.1
