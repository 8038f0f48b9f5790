"""Ids, velocity, steady boxes, and the views that a still object gathers."""

from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
from scans import mean_distance
from stage import CAN, CARTON, mislocated, pipeline_with, shoot, surface_of

from pointmac_ros.geometry.poses import Pose
from pointmac_ros.pipeline.frame import MOST_OBJECTS, Frame
from pointmac_ros.training.simulator.procedural import cuboid
from pointmac_ros.training.simulator.shapes import join

LEFT, RIGHT = CAN.moved([0, -0.06, 0]), CAN.moved([0, 0.06, 0])
# From bearing 0 it is a plain box, which hides an annexe.
ANNEXED = join([cuboid(0.05, 0.12, 0.15), cuboid(0.08, 0.05, 0.06).moved([-0.06, 0, 0])])


def objects_of(pipeline, shot, stamp, **changes):
    return pipeline.process(shot.frame(stamp, **changes), 0).objects


@pytest.mark.parametrize("fixed_frame", ["world", ""])
def test_ids_outlast_renumbering_and_a_short_occlusion_but_not_a_long_one(fixed_frame):
    pipeline, changes = (
        pipeline_with(fixed_frame=fixed_frame),
        {} if fixed_frame else {"to_fixed": None},
    )
    scenes = {0: [LEFT, RIGHT], 0.1: [RIGHT, LEFT], 0.2: [RIGHT], 1.5: [LEFT, RIGHT], 2: [RIGHT]}
    scenes[5] = [LEFT, RIGHT]
    ids = [[o.id for o in objects_of(pipeline, shoot(s), t, **changes)] for t, s in scenes.items()]
    assert ids == [[1, 2], [2, 1], [2], [1, 2], [2], [3, 2]]


def test_velocity_is_the_objects_own_though_the_sensor_moves():
    pipeline = pipeline_with()
    for step in range(10):
        shot = shoot(
            [CAN.moved([-0.1, -0.1 + 0.02 * step, 0]), CAN.moved([0.12, 0, 0])],
            2 * step,
            elevation=50,
        )
        moving, still = objects_of(pipeline, shot, 0.1 * step)
        assert (moving.id, still.id, moving.velocity is None) == (1, 2, step == 0)
    assert shot.pose.rotation @ moving.velocity.linear == pytest.approx([0, 0.2, 0], abs=0.03)
    assert still.velocity.linear == pytest.approx(0, abs=0.03)
    assert 0 < np.sqrt(moving.velocity.variance) < 0.05


@pytest.mark.parametrize("shape", [CAN, cuboid(0.08, 0.08, 0.12), CARTON])
def test_a_box_neither_flips_nor_spins_in_an_orbit(shape):
    pipeline, headings = pipeline_with(), []
    for step in range(8):
        shot = shoot([shape], 45 * step + 10)
        (item,) = objects_of(pipeline, shot, step)
        headings.append(shot.pose.rotation @ item.completion.box.rotation[:, 0])
    assert (np.array(headings) @ headings[0]).min() > np.cos(np.radians(20))


def test_four_views_halve_the_error_despite_errors_of_pose():
    """A view that cannot be fitted starts the gathering afresh, so this holds on average."""
    pipeline, rng, truth = pipeline_with(), np.random.default_rng(0), surface_of(ANNEXED)
    shots, errors, views = [shoot([ANNEXED], 90 * step) for step in range(4)], [], []
    for orbit in range(1, 7):
        for stamp, shot in enumerate(shots):  # time starts again, and so does the tracker
            (item,) = objects_of(pipeline, shot, stamp, to_fixed=mislocated(shot.pose, rng))
            points = shot.pose.apply(item.completion.points)
            errors.append(mean_distance(truth, points) + mean_distance(points, truth))
            assert item.id == orbit
        views.append(item.views)
    assert np.mean(errors[3::4]) < 0.5 * np.mean(errors[::4])
    assert np.median(views) >= 3


def gathered_twice(**settings):
    pipeline = pipeline_with(**settings)
    for step in range(2):
        (item,) = objects_of(pipeline, shoot([CARTON], 90 * step), step)
    return pipeline, item


@pytest.mark.parametrize("shape", [CARTON.moved([0, 0.12, 0]), CARTON.turned("z", 1.2)])
def test_an_object_that_moved_drops_its_views(shape):
    pipeline, before = gathered_twice()
    shot = shoot([shape], 100)
    (item,) = objects_of(pipeline, shot, 2)
    assert (before.views, item.views, item.id) == (2, 1, 1)
    assert mean_distance(shot.pose.apply(item.completion.points), surface_of(shape)) < 0.005


@pytest.mark.parametrize("metres", [0.12, 30.0])
def test_a_jump_in_localisation_drops_the_views_and_keeps_the_id(metres):
    pipeline, shot = gathered_twice()[0], shoot([CARTON], 92)
    jumped = Pose(translation=np.array([metres, 0, 0])) @ shot.pose
    (item,) = objects_of(pipeline, shot, 1.1, to_fixed=jumped)
    assert (item.id, item.views) == (1, 1)


def test_a_missing_transform_costs_one_frames_views_and_velocity():
    pipeline, shot = gathered_twice()[0], shoot([CARTON], 92)
    (blind,), (again,) = (
        objects_of(pipeline, shot, 1.1, to_fixed=None),
        objects_of(pipeline, shot, 1.2),
    )
    assert (blind.id, blind.views, blind.velocity, again.id, again.views) == (1, 1, None, 1, 2)


def test_time_that_jumps_back_starts_afresh():
    (item,) = objects_of(gathered_twice()[0], shoot([CARTON], 180), 0)
    assert (item.id, item.views) == (2, 1)


def test_adaptation_carries_over_without_piling_up():
    pipeline, shot = pipeline_with(steps=1), shoot([CARTON])
    pipeline.completer._guarded = False
    offsets = [objects_of(pipeline, shot, t)[0].completion.state.offsets for t in range(6)]
    moves = [np.abs(after - before).max() for before, after in pairwise(offsets)]
    assert min(moves[:3]) > 0 == max(moves[3:])


def test_state_is_bounded():
    pipeline = pipeline_with(max_views=2, track_timeout=3600)
    for step in range(6):
        (item,) = objects_of(pipeline, shoot([CARTON], 50 * step), step)
    assert item.views == 3
    crowd = Frame(
        np.random.default_rng(0).uniform(1, 900, (600, 3)), np.arange(1, 601), to_fixed=Pose()
    )
    for step in range(6, 9):
        pipeline.process(replace(crowd, points=crowd.points + 1000 * step, stamp=step), 0)
    assert len(pipeline.tracker.tracks) == MOST_OBJECTS


def test_a_frame_that_merges_two_objects_swaps_no_ids():
    pipeline, shot = pipeline_with(), shoot([CAN.moved([0, side, 0]) for side in (-0.05, 0.05)])
    shots = [shot, shot, shot._replace(mask=shot.mask.clip(0, 1)), shot]
    *_, after = [objects_of(pipeline, each, 0.1 * step) for step, each in enumerate(shots)]
    assert [item.id for item in after] == [1, 2]
    assert np.abs([item.velocity.linear for item in after]).max() < 0.02


def test_snapshots_of_two_similar_objects_are_no_jump_in_localisation():
    pipeline, cans = pipeline_with(), [CAN.moved([0, side, 0]) for side in (-0.4, 0.4)]
    shots = {0: shoot(cans, target=(0, -0.4, 0.07)), 5: shoot(cans, target=(0, 0.4, 0.07))}
    assert [objects_of(pipeline, shot, t)[0].id for t, shot in shots.items()] == [1, 2]


def test_a_box_keeps_its_heading_through_frames_that_are_out_of_time():
    pipeline, headings = pipeline_with(), []
    for step in range(6):
        pipeline.settings = replace(pipeline.settings, budget_ms=0.001 * (step in (3, 4)))
        shot = shoot([CARTON], 60 * step + 10)
        (item,) = objects_of(pipeline, shot, step)
        headings.append(shot.pose.rotation @ item.completion.box.rotation[:, 0])
    assert (np.array(headings) @ headings[0]).min() > np.cos(np.radians(45))
