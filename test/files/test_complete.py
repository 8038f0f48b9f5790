"""`pointmac complete` on files and folders, with the shipped weights."""

import os
import resource
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from scans import SENSOR, block, can, glimpse_of, mean_distance, seen

from pointmac_ros.cli.main import main
from pointmac_ros.completion.result import mean_over_surface
from pointmac_ros.formats.clouds import read_scan, write_cloud
from pointmac_ros.formats.records import vectors
from pointmac_ros.formats.scan import Scan
from pointmac_ros.geometry.poses import Pose, quaternion_of
from pointmac_ros.messages.records import labelled_records
from pointmac_ros.simulation.procedural import cuboid

pypcd4 = pytest.importorskip("pypcd4", reason="reading files needs the tools extra")

CAN, BLOCK = seen(can(3000)), seen(block(3000)) + np.array([0, 0.3, 0])
GRID = np.mgrid[-0.3:0.3:0.008, -0.2:0.5:0.008].reshape(2, -1).T
TABLE = np.c_[GRID, np.random.default_rng(0).normal(0, 0.0005, len(GRID))]
HINTS = ["--up", "z", "--sensor", ",".join(map(str, SENSOR))]


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def complete(*arguments):
    return main(["complete", *arguments, "--device", "cpu", "--threads", "1", "--steps", "0"])


def save_scene(name, *parts):
    rows = np.vstack([np.c_[part, np.full(len(part), n)] for n, part in enumerate(parts)])
    np.savetxt(name, rows, delimiter=",", header="x,y,z,label")


def everything():
    return {str(path): path.is_file() and path.read_bytes() for path in Path().rglob("*")}


def test_a_scene_with_its_table_picture_and_meshes(capsys):
    trimesh = pytest.importorskip("trimesh", reason="checking meshes needs the tools extra")
    pytest.importorskip("open3d", reason="meshes need Open3D")
    image = pytest.importorskip("matplotlib.image", reason="pictures need the tools extra")
    save_scene("scene.csv", TABLE, CAN, BLOCK)
    assert complete("scene.csv", "-o", "new/out.npz", *HINTS, "--meshes", "--picture") == 0
    assert "2 of 2 objects completed" in capsys.readouterr().out
    result, surface = np.load("new/out.npz"), can()[0]
    assert set(result["label"]) == {1, 2}
    whole = result["points"][result["label"] == 1]
    assert mean_distance(surface, whole) < 0.5 * mean_distance(surface, CAN)
    assert mean_distance(result["points"][result["observed"]], np.vstack([CAN, BLOCK])) < 1e-6
    mesh = trimesh.load("new/out.object1.ply")
    assert mesh.volume == pytest.approx(np.pi * 0.04**2 * 0.12, rel=0.25)
    assert mean_distance(mesh.vertices, surface) < 0.005
    pixels = image.imread("new/out.png")[60:]
    left, right = np.array_split(pixels[..., 0] > pixels[..., 2] + 0.1, 2, axis=1)
    assert (left.sum(), right.sum() > 2000) == (0, True)


def test_the_table_gives_each_uncertainty_and_marks_a_guess(capsys):
    save_scene("scene.csv", seen(block()) - SENSOR, glimpse_of(can()).points - SENSOR)
    assert complete("scene.csv", "-o", "out.npz", "--sensor", "0,0,0", "--ignore-labels", "-1") == 0
    plain, guess = (row for row in capsys.readouterr().out.splitlines() if " completed " in row)
    assert guess.endswith(" mm, mostly a guess") and plain.endswith(" mm")
    result = np.load("out.npz")
    stated = result["uncertainty"][(result["label"] == 0) & ~result["observed"]]
    assert float(plain.split()[-2]) == pytest.approx(1000 * mean_over_surface(stated), abs=0.06)


def test_a_flat_object_is_not_taken_for_a_table():
    save_scene("two.csv", BLOCK[BLOCK[:, 0] < -0.078], CAN[::8])
    assert complete("two.csv", "-o", "out.npz", *HINTS) == 0
    assert set(np.load("out.npz")["label"]) == {0, 1}


def test_every_output_holds_the_same_points_and_fields():
    np.save("can.npy", CAN)
    for name in ("out.pcd", "out.PLY", "out.npz"):
        assert complete("can.npy", "-o", name, *HINTS) == 0
        assert (
            vectors(read_scan(Path(name)).records) == vectors(read_scan(Path("out.pcd")).records)
        ).all()
    cloud, arrays = pypcd4.PointCloud.from_path("out.pcd"), np.load("out.npz")
    assert cloud.metadata.viewpoint[:3] == tuple(SENSOR)
    assert (vectors(cloud.pc_data, "normal_") == arrays["normals"]).all()
    trimesh = pytest.importorskip("trimesh", reason="checking PLY needs the tools extra")
    vertices = trimesh.load("out.PLY").metadata["_ply_raw"]["vertex"]["data"]
    for field in ("label", "observed", "uncertainty"):
        assert (cloud.pc_data[field] == arrays[field]).all()
        assert (vertices[field] == arrays[field]).all()


def test_other_units_axes_and_map_coordinates_give_the_same_object():
    np.save("can.npy", CAN)
    assert complete("can.npy", "-o", "plain.npz", *HINTS) == 0
    turn, far = np.array([[1, 0, 0], [0, 0, 1], [0, -1, 0]]), np.array([-4e5, 5e6, 100])
    np.save("far.npy", 1000 * (CAN @ turn + far))
    sensor = ",".join(map(str, 1000 * (SENSOR @ turn + far)))
    hints = ["--units", "mm", "--up", "-y", "--sensor", sensor]
    assert complete("far.npy", "-o", "far.npz", *hints) == 0
    plain, other = np.load("plain.npz"), np.load("far.npz")
    assert mean_distance((other["points"] / 1000 - far) @ turn.T, plain["points"]) < 2e-4
    assert other["uncertainty"].mean() == pytest.approx(1000 * plain["uncertainty"].mean(), rel=0.1)


def test_a_raw_scene_by_option_and_by_parameter_file():
    np.save("raw.npy", np.vstack([TABLE, CAN, BLOCK]))
    assert complete("raw.npy", "-o", "option.npz", "--raw", *HINTS) == 0
    assert len(set(np.load("option.npz")["label"])) == 2
    Path("robot.yaml").write_text(
        "camera: {ros__parameters: {input: boxes}}\n"
        "arm: {pointmac: {ros__parameters: {input: raw, budget_ms: 0.01, cluster_gap: 5}}}\n"
    )
    given = ["--params-file", "robot.yaml", "-p", "cluster_gap:=0.015"]
    assert complete("raw.npy", "-o", "file.npz", *given, *HINTS) == 0
    assert (np.load("file.npz")["points"] == np.load("option.npz")["points"]).all()


def test_an_unlabelled_scene_is_recognised_unless_told_otherwise(caplog):
    np.save("raw.npy", np.vstack([TABLE, CAN, BLOCK]))
    for options, count in ([], 2), (["--input", "labels"], 1):
        assert complete("raw.npy", "-o", "out.npz", *HINTS, *options) == 0
        assert len(set(np.load("out.npz")["label"])) == count
    assert caplog.text.count("looks like a whole scene") == 1


def test_a_far_object_in_a_kitti_sweep_is_found_and_completed_where_it_stands(caplog):
    ground = np.mgrid[-25:25:0.3, -25:25:0.3, -1.7:-1.6].reshape(3, -1).T
    van = 15 * seen(block(3000)) + [20, 0, -1.7]
    points = np.vstack([ground, van])
    np.c_[points, np.ones(len(points))].astype("<f4").tofile("000001.bin")
    assert complete("000001.bin", "-o", "out.npz") == 0
    assert "looks like a LiDAR's sweep" in caplog.text
    result = np.load("out.npz")
    assert (len(set(result["label"])), result["observed"].all()) == (1, False)
    assert mean_distance(result["points"], 15 * block()[0] + [20, 0, -1.7]) < 0.25


def test_a_file_in_millimetres_is_kept_and_the_option_named(capsys):
    np.save("can.npy", 1000 * CAN)
    assert complete("can.npy", "-o", "out.npz") == 0
    assert "give --units mm" in capsys.readouterr().out
    assert np.load("out.npz")["points"] == pytest.approx(1000 * CAN, abs=1e-4)


def test_a_padded_pcd_of_mixed_types_with_points_that_are_not_finite():
    rows = np.zeros(len(CAN) + 2, [("xyz", "<f4", 3), ("a", "V4"), ("ring", "<u2"), ("b", "V14")])
    rows["xyz"] = np.r_[[[np.inf, 0, 0]], CAN, [[0, np.nan, 0]]]
    layout = "FIELDS x y z _ ring _\nSIZE 4 4 4 1 2 1\nTYPE F F F U U U\nCOUNT 1 1 1 4 1 14\n"
    size = f"WIDTH {len(rows)}\nHEIGHT 1\nPOINTS {len(rows)}\nDATA binary\n"
    Path("driver.pcd").write_bytes((layout + size).encode() + rows.tobytes())
    np.save("clean.npy", CAN.astype("f4"))
    for name in ("driver.pcd", "clean.npy"):
        assert complete(name, "-o", f"{name}.npz", *HINTS) == 0
    assert np.array_equal(np.load("driver.pcd.npz")["points"], np.load("clean.npy.npz")["points"])


def test_a_bad_file_in_a_folder_costs_only_itself(caplog):
    Path("in/deeper").mkdir(parents=True)
    np.save("in/a.npy", CAN)
    np.savetxt("in/a.xyz", CAN)
    np.savetxt("in/deeper/b.txt", BLOCK)
    Path("in/broken.ply").write_text("ply\n")
    Path("in/notes.md").write_text("not a cloud")
    assert complete("in", "-o", "in/out", "--format", "ply") == 3
    assert "in/broken.ply: it cannot be read as a PLY" in caplog.text
    written = {str(path.relative_to("in/out")) for path in Path("in/out").rglob("*.*")}
    assert written == {"a.npy.ply", "a.xyz.ply", "deeper/b.ply"}


def test_an_interrupted_folder_leaves_nothing(monkeypatch):
    Path("in").mkdir()
    for name in "ab":
        np.save(f"in/{name}.npy", CAN)
    before, calls = everything(), []

    def interrupt_the_second(_):
        if calls:
            raise KeyboardInterrupt
        calls.append(1)

    monkeypatch.setattr(os, "fsync", interrupt_the_second)
    assert (complete("in", "-o", "out"), everything()) == (130, before)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("in/a.npz -o in/a.npz", "over the input"),
        ("in/a.npz -o absent/../in/./a.npz", "over the input"),
        ("in/a.npz -o soft.npz", "over the input"),
        ("soft.npz -o in/a.npz", "over the input"),
        ("in/a.npz -o hard.npz", "over the input"),
        ("in/a.npz -o linked/a.npz", "over the input"),
        ("in/a.npz -o in --format npz", "over the input"),
        ("in/a.npz -o b.pcd --picture soft.png", "over the input"),
        ("in/a.npz -o soft.npz --checkpoint soft.npz", "over the input"),
        ("nan.npy -o in/a.npz --parts in", "over the input"),
        ("in -o linked", "exists already"),
        ("in -o out.pcd", "a folder gives a folder"),
        ("in -o out --checkpoint absent", "checkpoint absent does not exist"),
        ("absent.pcd -o b.pcd", "does not exist"),
        ("nan.npy -o b.pcd", "no finite point"),
        ("blank.csv -o b.pcd", "its label field is empty"),
        ("many.npz -o b.pcd --ignore-labels 0", "1001 different labels, and the limit is 1000"),
        ("in/a.npz -o b.las", "must end in .pcd or .ply or .npz"),
        ("in/a.npz -o b.pcd --up 0,0,0", "up has no direction"),
        ("in/a.npz -o b.pcd --input boxes", "needs a bag"),
        ("in/a.npz -o b.pcd -p min_point:=5", "did you mean min_points"),
        ("in/a.npz -o b.pcd -p min_points:=[", "not valid YAML"),
        ("in/a.npz -o b.pcd --show", "needs a display"),
    ],
)
def test_a_refusal_is_one_line_and_changes_nothing(arguments, cause, capsys, monkeypatch):
    if "--show" in arguments:
        pytest.importorskip("open3d", reason="the viewer is Open3D's")
    for name in ("DISPLAY", "WAYLAND_DISPLAY"):
        monkeypatch.delenv(name, raising=False)
    Path("in").mkdir()
    np.savez("in/a.npz", points=CAN)
    np.save("nan.npy", np.full((20, 3), np.nan))
    Path("blank.csv").write_text("x,y,z,label\n1,2,3,\n")
    np.savez("many.npz", points=CAN[np.arange(1001) % 99], label=np.arange(1, 1002))
    for link, target in [("soft.npz", "in/a.npz"), ("soft.png", "in/a.npz"), ("linked", "in")]:
        Path(link).symlink_to(target)
    os.link("in/a.npz", "hard.npz")
    before = everything()
    assert complete(*arguments.split()) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert cause in line
    assert everything() == before


def test_a_name_too_long_for_its_meshes_costs_only_itself():
    pytest.importorskip("open3d", reason="meshes need Open3D")
    Path("in").mkdir()
    for name in ("a", 245 * "x"):
        np.save(f"in/{name}.npy", CAN)
    assert (complete("in", "-o", "out", "--meshes"), Path("out/a.object0.ply").exists()) == (
        3,
        True,
    )


def test_a_mesh_that_does_not_fit_on_the_disk_is_an_error_and_leaves_no_half():
    pytest.importorskip("open3d", reason="meshes need Open3D")
    np.save("can.npy", CAN)
    assert complete("can.npy", "-o", "whole.pcd", "--meshes") == 0
    limits = Path("whole.pcd").stat().st_size + 1, resource.RLIM_INFINITY
    code = f"import resource as r; r.setrlimit(r.RLIMIT_FSIZE, {limits})"
    code += "; import sys; from pointmac_ros.cli.main import main; sys.exit(main())"
    command = [
        sys.executable,
        "-c",
        code,
        "complete",
        "can.npy",
        "-o",
        "out.pcd",
        "--meshes",
        "--steps",
        "0",
    ]
    run = subprocess.run(
        command,
        capture_output=True,
        text=True,
        env=os.environ | {"PYTHONPATH": str(Path(__file__).parents[2])},
    )
    assert (run.returncode, "too large" in run.stderr, list(Path().glob("out*.ply"))) == (
        1,
        True,
        [],
    )


def test_a_sweep_of_sixteen_beams_in_a_small_room_is_recognised(caplog):
    from stage import sweep

    walls = [cuboid(0.1, 6, 2.5).moved([3, 0, 0]).turned("z", n * np.pi / 2) for n in range(4)]
    np.save("sweep.npy", sweep([*walls, cuboid(0.4, 0.4, 0.8).moved([1.8, 0, 0])], 0.4).points)
    assert complete("sweep.npy", "-o", "out.npz") == 0
    assert "looks like a LiDAR's sweep" in caplog.text


@pytest.mark.parametrize(
    "moved", [False, True], ids=["points in the sensor's frame", "in the site's"]
)
def test_a_pcd_keeps_its_viewpoint_and_the_sensor_is_found_either_way(moved):
    from stage import CAN, CARTON, shoot

    shot = shoot([CAN.moved([0, -0.1, 0]), CARTON.moved([0, 0.1, 0])])
    pose, records = (
        Pose(translation=np.array([0.5, -0.6, 0.4])) @ shot.pose,
        labelled_records(shot.cloud()),
    )
    if moved:
        records["x"], records["y"], records["z"] = pose.apply(vectors(records)).T
    viewpoint = (*pose.translation.tolist(), *np.roll(quaternion_of(pose.rotation), 1).tolist())
    write_cloud(Path("in.pcd"), Scan(records, viewpoint=viewpoint))
    assert read_scan(Path("in.pcd")).sensor_origin == pytest.approx(moved * pose.translation)
    assert complete("in.pcd", "-o", "out.pcd") == 0
    assert pypcd4.PointCloud.from_path("out.pcd").metadata.viewpoint == pytest.approx(viewpoint)
