"""Ids, velocity, and the shapes that tracks keep and improve."""

import itertools
from dataclasses import replace

import numpy as np
import pytest
from scans import mean_distance
from stage import CAN, CARTON, mislocated, pipeline_with, shoot, surface_of

from pointmac_ros.geometry.poses import Pose
from pointmac_ros.geometry.shapes import join
from pointmac_ros.pipeline.frame import MOST_OBJECTS, Frame
from pointmac_ros.simulation.faults import bleeding_masks
from pointmac_ros.simulation.procedural import cuboid

LEFT, RIGHT = CAN.moved([0, -0.06, 0]), CAN.moved([0, 0.06, 0])
# From bearing 0 it is a plain box, which hides an annexe.
ANNEXED = join([cuboid(0.05, 0.12, 0.15), cuboid(0.08, 0.05, 0.06).moved([-0.06, 0, 0])])


def objects_of(pipeline, shot, stamp, **changes):
    return pipeline.complete(shot.frame(stamp, **changes))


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
    pipeline, rng, truth = pipeline_with(), np.random.default_rng(0), surface_of(ANNEXED)
    shots, errors, views = [shoot([ANNEXED], 90 * step) for step in range(4)], [], []
    for orbit in range(1, 13):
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
def test_an_object_that_moved_is_right_at_once(shape):
    pipeline, before = gathered_twice()
    shot = shoot([shape], 100)
    (item,) = objects_of(pipeline, shot, 2)
    assert (before.views, item.id) == (2, 1)
    assert mean_distance(shot.pose.apply(item.completion.points), surface_of(shape)) < 0.005


@pytest.mark.parametrize("metres", [0.12, 30.0])
def test_a_jump_in_localisation_keeps_the_id_and_the_views(metres):
    pipeline, shot = gathered_twice()[0], shoot([CARTON], 92)
    jumped = Pose(translation=np.array([metres, 0, 0])) @ shot.pose
    (item,) = objects_of(pipeline, shot, 1.1, to_fixed=jumped)
    assert (item.id, item.views) == (1, 2)


def test_a_missing_transform_costs_one_frames_velocity():
    pipeline, shot = gathered_twice()[0], shoot([CARTON], 92)
    (blind,), (again,) = (
        objects_of(pipeline, shot, 1.1, to_fixed=None),
        objects_of(pipeline, shot, 1.2),
    )
    assert (blind.id, blind.views, blind.velocity, again.id, again.views) == (1, 2, None, 1, 2)


def test_time_that_jumps_back_starts_afresh():
    (item,) = objects_of(gathered_twice()[0], shoot([CARTON], 180), 0)
    assert (item.id, item.views) == (2, 1)


def test_state_is_bounded():
    pipeline = pipeline_with(max_views=2, track_timeout=3600)
    for step in range(6):
        (item,) = objects_of(pipeline, shoot([CARTON], 50 * step), step)
    assert item.views == 3
    crowd = Frame(
        np.random.default_rng(0).uniform(1, 900, (600, 3)), np.arange(1, 601), to_fixed=Pose()
    )
    for step in range(6, 9):
        pipeline.complete(replace(crowd, data=crowd.points + 1000 * step, stamp=step))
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


def stream(pipeline, scenes, bleed=False, start=0, **view):
    """Each frame's shot and objects, at 10 Hz."""
    rng = np.random.default_rng(0)
    for step, shapes in enumerate(scenes, start):
        shot = shoot(shapes, seed=step, **view)
        shot = shot._replace(mask=bleeding_masks(shot.mask, rng)) if bleed else shot
        yield shot, objects_of(pipeline, shot, step / 10)


def test_still_objects_keep_their_size_under_bleed_and_are_not_completed_again(monkeypatch):
    pipeline, shapes = (
        pipeline_with(),
        [LEFT, CAN.moved([0, 0.012, 0]), CARTON.moved([-0.12, 0, 0])],
    )
    frames = stream(pipeline, 25 * [shapes], bleed=True)
    list(itertools.islice(frames, 10))
    monkeypatch.setattr(pipeline.completer, "complete", None)
    answers = [objects for _, objects in frames]
    assert {tuple(item.id for item in objects) for objects in answers} == {(1, 2, 3)}
    assert (
        np.ptp(
            [[item.completion.box.size for item in objects] for objects in answers], axis=0
        ).max()
        < 1e-9
    )


@pytest.mark.parametrize("fixed_frame", ["world", ""])
def test_a_shape_moves_with_its_object_and_only_measurements_are_observed(fixed_frame):
    scenes = [[CARTON.turned("z", 0.03 * step).moved([0, 0.01 * step, 0])] for step in range(12)]
    for (shape,), (shot, (item,)) in zip(
        scenes, stream(pipeline_with(fixed_frame=fixed_frame), scenes), strict=True
    ):
        result = item.completion
        assert mean_distance(result.points[result.observed], shot.frame().points) < 1e-9
        assert mean_distance(surface_of(shape), shot.pose.apply(result.points)) < 0.007
    assert (item.id, shot.pose.turn(item.velocity.linear)[1]) == (1, pytest.approx(0.1, abs=0.02))


@pytest.mark.parametrize("gap", [0, 10])
@pytest.mark.parametrize(
    "new",
    [
        cuboid(0.1, 0.1, 0.15),
        cuboid(0.07, 0.1, 0.18).moved([0.015, 0, 0]),
        cuboid(0.13, 0.13, 0.21),
        cuboid(0.12, 0.12, 0.21),
    ],
)
def test_a_swapped_object_loses_the_old_ones_views_within_three_frames(new, gap):
    pipeline = pipeline_with()
    for step, bearing in enumerate((180, 90, 270, 0)):
        (item,) = objects_of(pipeline, shoot([cuboid(0.1, 0.1, 0.18)], bearing), step / 10)
    assert item.views == 4
    *_, (shot, (item,)) = stream(pipeline, gap * [[]] + 3 * [[new]], start=4)
    measured = shot.pose.apply(item.completion.points[item.completion.observed])
    assert (item.views, mean_distance(measured, surface_of(new, 20_000)) < 0.002) == (1, True)


def test_a_picked_objects_id_does_not_pass_to_the_one_that_it_covered():
    lower = cuboid(0.08, 0.08, 0.03)
    scenes = 4 * [[lower, cuboid(0.1, 0.1, 0.03).moved([0, 0, 0.03])]] + 2 * [[lower]]
    ids = [
        [item.id for item in objects]
        for _, objects in stream(pipeline_with(), scenes, elevation=88)
    ]
    assert ids == 4 * [[1]] + 2 * [[2]]


@pytest.mark.parametrize("speed", [0.06, 0.3])
def test_objects_that_cross_in_one_cluster_keep_their_ids(speed):
    pipeline, box = pipeline_with(), cuboid(0.07, 0.07, 0.12)
    for step, side in enumerate(np.arange(-0.18, 0.18, speed / 10)):
        shot = shoot([box.moved([0, side, 0]), box.moved([-0.075, -side, 0])], seed=step)
        shot = shot._replace(mask=shot.mask.clip(0, 1)) if abs(side) < 0.042 else shot
        objects = objects_of(pipeline, shot, step / 10)
    assert [item.id for item in objects] == [1, 2]


def test_one_bad_mask_costs_no_views():
    pipeline, _ = gathered_twice()
    shot = shoot([CARTON, cuboid(0.1, 0.1, 0.15).moved([0.13, 0, 0])], 90)
    for step, mask in enumerate([shot.mask == 1, shot.mask > 0, shot.mask == 1], 1):
        (item,) = objects_of(pipeline, shot._replace(mask=mask), 1 + step / 10)
    assert (item.id, item.views) == (1, 2)


def test_a_short_mask_leaves_no_hole_and_a_thin_rod_that_stays_is_not_left_out():
    pipeline, rod = pipeline_with(), cuboid(0.004, 0.004, 0.03).moved([0, 0, 0.18])
    *_, (shot, (before,)) = stream(pipeline, 8 * [[CARTON]])
    (item,) = objects_of(
        pipeline, shot._replace(mask=shot.mask * (np.arange(240) < 100)[:, None]), 0.8
    )
    assert mean_distance(before.completion.points, item.completion.points) < 0.002
    *_, (shot, (item,)) = stream(pipeline, 80 * [[join([CARTON, rod])]], start=9)
    assert shot.pose.apply(item.completion.points)[:, 2].max() > 0.2


def test_a_first_transform_that_moves_nothing_keeps_the_ids():
    pipeline, shot = pipeline_with(), shoot([LEFT, RIGHT])
    for step, pose in enumerate([None, None, None, Pose()]):
        assert [item.id for item in objects_of(pipeline, shot, step / 10, to_fixed=pose)] == [1, 2]


def test_quite_another_object_in_the_same_place_is_right_at_once():
    *_, (shot, (item,)) = stream(pipeline_with(), [[CAN], [CARTON]])
    assert mean_distance(surface_of(CARTON), shot.pose.apply(item.completion.points)) < 0.007


@pytest.mark.parametrize("height", [0.108, 0.135])
def test_a_can_that_is_a_tenth_taller_or_shorter_is_right_within_three_frames(height):
    scenes = 12 * [[CAN]] + 3 * [[cuboid(0.07, 0.07, height, power=2)]]
    *_, (_, (item,)) = stream(pipeline_with(), scenes)
    assert item.completion.box.size[2] == pytest.approx(height, abs=0.004)


def test_a_mask_in_two_pieces_makes_a_second_object_only_if_it_lasts():
    pipeline = pipeline_with()
    *_, (shot, _) = stream(pipeline, 8 * [[CARTON]])
    split = shot._replace(mask=shot.mask * (1 + (np.arange(240) < 100)[:, None]))
    shots = enumerate([split, shot, split, split, split], 8)
    assert [len(objects_of(pipeline, s, step / 10)) for step, s in shots] == [1, 1, 1, 1, 2]
