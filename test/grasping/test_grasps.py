"""Grasps, and the cell that tries them."""

import numpy as np
import pytest
from stage import CAN, pipeline_with, shoot, surface_of

from pointmac_ros import InputError, ParallelGripper, SuctionCup, find_grasps
from pointmac_ros.cli.main import main
from pointmac_ros.geometry.poses import Pose
from pointmac_ros.simulation.procedural import cuboid

BOX = cuboid(0.05, 0.11, 0.1)


def grasps_of(shapes, gripper=None, **view):
    shot = shoot(shapes, **{"bearing": 20, "elevation": 45} | view)
    objects = pipeline_with().complete(frame := shot.frame())
    return [(g, shot.pose @ Pose.from_matrix(g.pose)) for g in find_grasps(frame, objects, gripper)]


def hits(grasp, pose, points, g=ParallelGripper()):  # noqa: B008
    x, y, z = (
        np.abs((local := pose.inverse().apply(points))[:, 0]),
        np.abs(local[:, 1]),
        local[:, 2],
    )
    fingers = (
        (x < g.finger_width / 2)
        & (np.abs(y - (grasp.width + g.finger_thickness) / 2) < g.finger_thickness / 2)
        & (z < 0)
    )
    return (
        fingers | (x < g.palm_thickness / 2) & (y < g.palm_width / 2) & (z < -g.finger_length)
    ).any()


def test_the_best_grasp_closes_across_the_narrow_side_from_above():
    found = grasps_of([BOX])
    (best, pose), scores = found[0], [grasp.score for grasp, _ in found]
    assert (abs(pose.rotation[0, 1]) > 0.95, pose.rotation[2, 2] < -0.5) == (True, True)
    assert (abs(pose.translation[0]) < 0.006, 0.05 < best.width <= 0.085) == (True, True)
    assert (scores == sorted(scores, reverse=True), np.linalg.det(pose.rotation)) == (
        True,
        pytest.approx(1),
    )
    assert best.score > 0.1
    assert not grasps_of([BOX], ParallelGripper(opening=0.03))
    assert grasps_of([BOX], ParallelGripper(opening=0.03, friction=9))  # across a corner


def test_no_grasp_hits_a_true_surface_though_it_is_hidden():
    shapes = [BOX, cuboid(0.05, 0.11, 0.06).moved([-0.058, 0, 0]), CAN.moved([0, 0.13, 0])]
    truth, found = np.concatenate([surface_of(shape) for shape in shapes]), grasps_of(shapes)
    assert found
    assert not any(hits(grasp, pose, truth) or pose.translation[2] < 0 for grasp, pose in found)


def test_a_cup_goes_to_the_middle_of_the_uppermost_flat_top():
    shapes = [cuboid(0.16, 0.16, 0.04), cuboid(0.08, 0.08, 0.04).moved([0.02, 0, 0.04])]
    best, pose = grasps_of(shapes, SuctionCup(), elevation=60)[0]
    assert (best.id, best.width, pose.rotation[2, 2] < -0.98) == (2, 0, True)
    assert pose.translation == pytest.approx([0.02, 0, 0.08], abs=0.015)


@pytest.mark.parametrize("table", ["measured", "missing"])
@pytest.mark.parametrize("height", [0.015, 0.025])
def test_no_finger_goes_through_the_table_where_that_was_not_measured(height, table):
    shot = shoot([cuboid(0.04, 0.06, height)], elevation=25, distance=0.6, target=(0, 0, 0))
    if table == "missing":
        shot = shot._replace(depth=np.where(shot.mask, shot.depth, 0))
    grasps = find_grasps(frame := shot.frame(), pipeline_with().complete(frame))
    under = np.mgrid[-0.1:0.1:0.002, -0.1:0.1:0.002, -0.03:-0.003:0.002].reshape(3, -1).T
    assert grasps
    assert not any(hits(g, shot.pose @ Pose.from_matrix(g.pose), under) for g in grasps)


def test_a_cup_finds_the_top_of_a_large_carton():
    (best, pose), *_ = grasps_of([cuboid(0.5, 0.4, 0.3)], SuctionCup(), distance=1.4, elevation=60)
    assert best.score > 0.2
    assert pose.translation == pytest.approx([0, 0, 0.3], abs=0.08)


@pytest.mark.parametrize(
    ("gripper", "cause"), [(ParallelGripper(opening=np.nan), "above 0"), (SuctionCup, "must be a")]
)
def test_a_wrong_gripper_is_named(gripper, cause):
    with pytest.raises(InputError, match=cause):
        grasps_of([BOX], gripper)


def test_the_cell_lifts_with_a_good_grasp_and_not_with_one_beside_the_object():
    pytest.importorskip("mujoco", reason="the cell needs the physics extra")
    from pointmac_ros.grasping.cell import Cell, convex

    cell = Cell([convex(BOX)], "table", ParallelGripper(), rng := np.random.default_rng(0))
    frame = cell.look(rng)
    grasp = find_grasps(frame, pipeline_with().complete(frame))[0]
    beside = grasp._replace(pose=grasp.pose @ Pose(translation=np.array([0.2, 0, 0])).matrix)
    assert (cell.attempt(grasp), cell.attempt(beside)) == ((True, False), (False, False))


def test_the_command_compares_four_inputs_and_draws(tmp_path, capsys):
    pytest.importorskip("mujoco", reason="the cell needs the physics extra")
    inputs, picture = ["measured", "completed", "parts", "true"], tmp_path / "pick.png"
    assert (
        main(
            [
                "pick",
                "--attempts",
                "1",
                "--scenes",
                "bin",
                "--picture",
                str(picture),
                "--inputs",
                *inputs,
            ]
        )
        == 0
    )
    rows = capsys.readouterr().out.splitlines()[1:5]
    assert ([row.split()[1] for row in rows], picture.exists()) == (inputs, True)
