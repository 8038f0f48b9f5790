"""Known parts, through the pipeline and real files."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import trimesh
from scans import mean_distance
from stage import CAN, CARTON, pipeline_with, shoot, surface_of

from pointmac_ros.cli.main import main
from pointmac_ros.geometry.normals import fitted_normals, turned_outward
from pointmac_ros.geometry.poses import Pose, rotation_about
from pointmac_ros.geometry.shapes import join
from pointmac_ros.parts.library import Library
from pointmac_ros.simulation.procedural import cuboid

STEP = join([cuboid(0.05, 0.12, 0.15), cuboid(0.08, 0.05, 0.06).moved([-0.06, 0.03, 0])])
ODD = Pose(rotation_about([1, 2, 3], 2.0), np.array([0.3, -0.2, 0.5]))


def save(folder, name, shape, scale=1):
    trimesh.Trimesh(scale * ODD.apply(shape.vertices), shape.triangles).export(folder / name)


def error(item, shot, shape):
    points, truth = shot.pose.apply(item.completion.points), surface_of(shape)
    return (mean_distance(points, truth) + mean_distance(truth, points)) / 2


@pytest.mark.parametrize("name", ["step.stl", "step.ply", "step.xyz"])
def test_a_part_in_any_pose_gives_its_name_its_pose_and_its_hidden_side(tmp_path, name):
    if name.endswith("xyz"):
        np.savetxt(tmp_path / name, ODD.apply(surface_of(STEP)))
    else:
        save(tmp_path, name, STEP)
    save(tmp_path, "can.obj", CAN)
    shot = shoot([STEP, CARTON.moved([0, -0.2, 0])], bearing=60, elevation=40)
    step, carton = pipeline_with(parts=tmp_path).complete(shot.frame())
    plain, stranger = pipeline_with().complete(shot.frame())
    assert (step.part.name, carton.part) == ("step", None)
    in_world = (shot.pose @ Pose.from_matrix(step.part.pose) @ ODD).apply(STEP.vertices)
    assert np.abs(in_world - STEP.vertices).max() < 0.004
    assert error(step, shot, STEP) < 0.8 * error(plain, shot, STEP)
    for found, before in (
        (step.completion, plain.completion),
        (carton.completion, stranger.completion),
    ):
        np.testing.assert_allclose(
            found.points[found.observed], before.points[before.observed], atol=1e-9
        )


@pytest.mark.parametrize("scale", [1.15, 1 / 1.15])
@pytest.mark.parametrize("shape", [STEP, CAN, CARTON], ids=["step", "can", "carton"])
def test_a_part_of_another_size_is_another_part(tmp_path, shape, scale):
    save(tmp_path, "other.stl", shape, scale)
    assert pipeline_with(parts=tmp_path).complete(shoot([shape], 60).frame())[0].part is None


@pytest.mark.parametrize("stretch", [0.5, 0.75, 1.5])
@pytest.mark.parametrize("shape", [CAN, CARTON], ids=["can", "carton"])
def test_a_shorter_or_taller_object_of_its_kind_is_another_part(tmp_path, shape, stretch):
    save(tmp_path, "other.stl", shape)
    shot = shoot([shape.scaled(np.array([1, 1, stretch]))])
    assert pipeline_with(parts=tmp_path).complete(shot.frame())[0].part is None


def test_parts_that_differ_only_where_they_are_hidden_give_no_name(tmp_path):
    save(tmp_path, "plain.stl", box := cuboid(0.05, 0.12, 0.15))
    save(tmp_path, "stepped.stl", join([box, cuboid(0.02, 0.04, 0.04).moved([-0.03, 0, 0])]))
    shot = shoot([box], elevation=35)
    (item,) = pipeline_with(parts=tmp_path).complete(shot.frame())
    assert (item.part, error(item, shot, box) < 0.004) == (None, True)


def test_a_symmetric_parts_pose_does_not_spin(tmp_path):
    save(tmp_path, "can.stl", CAN)
    pipeline, turns = pipeline_with(parts=tmp_path), []
    for step in range(12):
        shot = shoot([CAN], 8 * step, seed=step)
        (item,) = pipeline.complete(shot.frame(step / 10))
        turns.append(shot.pose.rotation @ item.part.pose[:3, :3])
    assert np.abs(np.array(turns) - turns[0]).max() < 0.2


def orbit(pipeline, shapes_at, start=0):
    for step in range(8):
        objects = pipeline.complete(
            shoot(shapes_at(step), 45 * step, elevation=40).frame(start + step)
        )
    return objects


def test_one_orbit_teaches_a_part_for_good_and_later_sightings_only_refine_it(tmp_path):
    (own := tmp_path / "learned_0001.ply").write_text("not ours")
    with pipeline_with(parts=tmp_path, learn_parts=True) as pipeline:
        assert orbit(pipeline, lambda _: [STEP])[0].part.name == "learned_0002"
    first = Library.read(tmp_path).parts[0].measured.mean()

    lying = STEP.turned("x", np.pi / 2).resting()
    shot = shoot([lying], 200, elevation=40)
    with pipeline_with(parts=tmp_path, learn_parts=True) as restarted:
        (item,) = restarted.complete(shot.frame())
        assert item.part.name == "learned_0002"
        assert error(item, shot, lying) < error(
            pipeline_with().complete(shot.frame())[0], shot, lying
        )
        orbit(restarted, lambda _: [lying], start=1)
    assert (sorted(p.stem[-1] for p in tmp_path.iterdir()), own.read_text()) == (
        ["1", "2"],
        "not ours",
    )
    assert Library.read(tmp_path).parts[0].measured.mean() > first + 0.02


def test_a_learned_file_that_is_renamed_meanwhile_is_not_written_again(tmp_path, caplog):
    with pipeline_with(parts=tmp_path, learn_parts=True) as pipeline:
        orbit(pipeline, lambda _: [STEP])
        pipeline.close()
        (tmp_path / "learned_0001.ply").rename(tmp_path / "step.ply")
        orbit(pipeline, lambda _: [STEP.turned("x", np.pi / 2).resting()])
    assert ([p.name for p in tmp_path.iterdir()], "renamed" in caplog.text) == (["step.ply"], True)


def test_nothing_is_learned_from_one_side_or_from_an_object_that_moves(tmp_path):
    with pipeline_with(parts=tmp_path, learn_parts=True) as pipeline:
        orbit(pipeline, lambda step: [STEP.moved([0.015 * step, 0, 0])])
        for step in range(4):
            pipeline.complete(shoot([CARTON], 25 * step).frame(20 + step))
    assert not list(tmp_path.iterdir())


def test_a_bad_file_is_named_and_costs_only_itself(tmp_path, caplog):
    save(tmp_path, "good.stl", CAN)
    save(tmp_path, "millimetres.stl", CAN, 1000)
    (tmp_path / "cut.ply").write_bytes(b"ply\nformat binary_little_endian 1.0\nelement vertex 9\n")
    (tmp_path / "newer.ply").write_text(
        "ply\ncomment pointmac learned part, format 2\nend_header\n"
    )
    np.save(tmp_path / "few.npy", np.eye(3))
    np.save(tmp_path / "line.npy", np.linspace([0, 0, 0], [0.1, 0.2, 0], 200))
    (tmp_path / "cad.step").write_text("ISO-10303-21;")
    assert [part.name for part in Library.read(tmp_path).parts] == ["good"]
    causes = ["cad.step", "no end_header", "fewer than 100", "one line"]
    causes += ["suggests millimetres", "format version 2"]
    assert all(cause in line for cause, line in zip(causes, caplog.messages, strict=True))
    assert "millimetres" in [part.name for part in Library.read(tmp_path, "mm").parts]


def test_normals_are_found_and_turned_outward():
    points = surface_of(CAN, 3000) - [0, 0, 0.06]
    normals, shown = turned_outward(points, fitted_normals(points), 0.0035)
    assert (np.mean((normals * points).sum(1) > 0) > 0.99, shown.all()) == (True, True)


def test_learning_from_a_bag_then_listing_drawing_and_naming(tmp_path, monkeypatch, capsys):
    from bags import CLOUD, TF, decoded, tf, write_bag
    from feeds import cloud

    monkeypatch.chdir(tmp_path)
    messages = []
    for step in range(1, 9):
        frame = shoot([STEP], 45 * step, elevation=40).cloud()
        messages.append((step, "/tf", TF, tf("world", "camera", frame.to_fixed, step)))
        messages.append((step, "/points", CLOUD, cloud(frame.points, frame.labels, seconds=step)))
    write_bag(Path("in"), messages)
    options = ["--parts", "parts", "--ignore-labels", "0", "--steps", "0"]
    assert main(["parts", "learn", "in", *options]) == 0
    shutil.move("parts/learned_0001.ply", "parts/$step$.ply")
    assert main(["parts", "list", "parts"]) == main(["parts", "draw", "parts"]) == 0
    assert ("$step$" in capsys.readouterr().out, Path("parts.png").exists()) == (True, True)
    assert main(["complete", "in", "-o", "out", *options]) == 0
    assert [part.name for part in decoded(Path("out"), "/pointmac/parts")[-1].parts] == ["$step$"]
    assert decoded(Path("out"), "/pointmac/markers")[-1].markers[2].text == "1:$step$"
