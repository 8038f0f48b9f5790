import numpy as np
import pytest
from scans import block, can, seen
from scipy.spatial.transform import Rotation

from pointmac_ros.geometry.boxes import box_along, lengthwise, rough_box, tight_axes
from pointmac_ros.geometry.object_frame import ObjectFrame
from pointmac_ros.geometry.outliers import before_gap, has_neighbours
from pointmac_ros.geometry.planes import dominant_plane
from pointmac_ros.geometry.poses import quaternion_of, rotation_of

UP = np.array([0.0, 0, 1])
TURNS = [*Rotation.random(6, 0), *Rotation.from_rotvec(np.pi * np.eye(3)), Rotation.identity()]


@pytest.mark.parametrize("up", [UP, None])
@pytest.mark.parametrize("sensor", [[-1, 0.3, 0.4], [0, 0, 2], [0, 0, 0], None])
@pytest.mark.parametrize("spread", [(3, 2, 1), (1, 1, 0), (0, 0, 1), (0, 0, 0)])
def test_frames_are_rotations_and_invert_exactly(up, sensor, spread):
    points = np.random.default_rng(0).normal(size=(50, 3)) * spread
    points -= points.mean(0)
    frame = ObjectFrame.fit(points, up, None if sensor is None else np.array(sensor))
    np.testing.assert_allclose(frame.rotation.T @ frame.rotation, np.eye(3), atol=1e-9)
    assert np.linalg.det(frame.rotation) > 0
    np.testing.assert_allclose(frame.to_world(frame.to_local(points)), points, atol=1e-9)


@pytest.mark.parametrize("turn", TURNS)
def test_quaternions_agree_with_scipy(turn):
    quaternion = quaternion_of(turn.as_matrix())
    assert abs(quaternion @ turn.as_quat()) == pytest.approx(1)
    np.testing.assert_allclose(rotation_of(quaternion) @ UP, turn.apply(UP), atol=1e-12)


@pytest.mark.parametrize("turn", TURNS)
@pytest.mark.parametrize("upright", [True, False])
def test_a_block_gets_its_own_box(turn, upright):
    points = turn.apply(block()[0]) + 5
    frame = ObjectFrame.fit(points, turn.apply(UP) if upright else None, np.zeros(3))
    axes = tight_axes(points, frame, upright)
    box = lengthwise(box_along(axes, points, np.ones(len(points), bool)))
    assert sorted(box.size) == pytest.approx([0.07, 0.16, 0.2], abs=0.003)
    assert box.size[0] >= box.size[1]
    assert np.linalg.det(box.rotation) == pytest.approx(1)
    assert (np.abs((points - box.center) @ box.rotation) <= box.size / 2 + 1e-9).all()


@pytest.mark.parametrize("up", [UP, None])
def test_a_rough_box_still_holds_every_point(up):
    points = np.r_[block()[0], [[0, 0.5, 0]]]
    box = rough_box(points, up)
    assert (np.abs((points - box.center) @ box.rotation) <= box.size / 2 + 1e-9).all()
    assert (box.size[0] >= box.size[1], np.linalg.det(box.rotation)) == (True, pytest.approx(1))


@pytest.mark.parametrize("distance", [0.4, 30, 1e8])
def test_a_clump_behind_the_object_lies_beyond_a_gap(distance):
    body = seen(can())
    kept = before_gap(np.r_[body[:60] / 10 + [distance, 0, 0], body])
    assert kept.tolist() == [False] * 60 + [True] * len(body)


def test_the_far_end_of_an_occluded_object_is_no_stray():
    bar = np.random.default_rng(0).uniform(0, [0.5, 0.04, 0], (9000, 3))
    visible = bar[(bar[:, 0] < 0.3) | (bar[:, 0] > 0.475)]
    assert before_gap(visible).all()
    assert before_gap(visible[:45]).all()
    assert not before_gap(np.r_[visible, visible[:600] + 2])[len(visible) :].any()


def test_scattered_strays_have_no_crowd_but_a_thin_leg_has():
    rng = np.random.default_rng(0)
    seat = rng.uniform([-0.5, -0.5, 0], [0.5, 0.5, 0], (8000, 3))
    leg = rng.uniform([0, 0, -0.8], [0.05, 0, 0], (320, 3))
    points = np.r_[seat, leg, rng.uniform([-1, -1, 0.3], [1, 1, 1], (80, 3))]
    kept = has_neighbours(points, points)
    assert kept[:-80].all()
    assert not kept[-80:].any()


def test_gravity_tells_the_floor_from_a_larger_wall():
    rng = np.random.default_rng(0)
    floor, wall = rng.uniform(0, [1, 1, 0], (2000, 3)), rng.uniform(0, [0, 1, 1], (4000, 3))
    points = np.r_[floor, wall] + [0, 0, 0.7] + rng.normal(0, 0.001, (6000, 3))
    assert dominant_plane(points, UP)[0] == pytest.approx([0, 0, 1, -0.7], abs=0.003)
    assert abs(dominant_plane(points, None)[0][0]) == pytest.approx(1, abs=0.001)
    assert dominant_plane(rng.random((2000, 3)), None) is None
