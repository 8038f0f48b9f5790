"""What is passed through as measured, and what free space rules out."""

import numpy as np
import pytest
from stage import CAMERA, CAN, HEIGHT, WIDTH, pipeline_with, shoot

from pointmac_ros import Box, Completion, Status
from pointmac_ros.geometry.arrays import lengths, unit
from pointmac_ros.geometry.shapes import join
from pointmac_ros.pipeline.carving import outside_neighbours
from pointmac_ros.pipeline.frame import Frame
from pointmac_ros.simulation.procedural import cuboid, upright_shape


def only(shot, **settings):
    return pipeline_with(**settings).complete(shot.frame())[0].completion


def test_a_wall_passes_through_and_the_side_of_a_car_does_not():
    car = upright_shape("car", np.random.default_rng(0)).turned("z", np.pi / 2)
    wall, car = (only(shoot([s], distance=6, elevation=12)) for s in (cuboid(0.1, 4.4, 1.5), car))
    assert (wall.status, wall.observed.all(), car.status) == (
        Status.POOR_FIT,
        True,
        Status.COMPLETED,
    )


def test_two_objects_under_one_label_pass_through_but_one_behind_a_post_does_not():
    pair = join([CAN.moved([0, side, 0]) for side in (-0.06, 0.06)])
    hidden = shoot([cuboid(0.05, 0.2, 0.1), cuboid(0.04, 0.04, 0.3).moved([0.15, 0, 0])])
    assert (only(shoot([pair])).status, only(hidden).status) == (Status.POOR_FIT, Status.COMPLETED)


def seen_through(result, depth):
    """By the depth image itself: all nine pixels round the point lie over 15 mm behind it."""
    x, y, z = result.points[~result.observed].T
    columns = np.round(x / z * CAMERA.fx + CAMERA.cx).astype(int).clip(1, WIDTH - 2)
    rows = np.round(y / z * CAMERA.fy + CAMERA.cy).astype(int).clip(1, HEIGHT - 2)
    around = [depth[rows + i, columns + j] for i in (-1, 0, 1) for j in (-1, 0, 1)]
    return (np.min(around, axis=0) > z + 0.015).sum()


def test_no_inferred_point_lies_where_the_sensor_saw_free_space():
    posts = [cuboid(0.06, 0.03, 0.16).moved([0, side, 0]) for side in (-0.04, 0.04)]
    shot = shoot([join([*posts, cuboid(0.06, 0.11, 0.03).moved([0, 0, 0.16])])], elevation=40)
    assert seen_through(only(shot), shot.depth) == 0
    assert seen_through(only(shot, respect_free_space=False), shot.depth) > 0


def test_only_the_less_sure_of_two_shapes_gives_way_where_they_overlap():
    def ball(centre, uncertainty):
        normals = unit(np.random.default_rng(0).normal(size=(3000, 3)))
        points, box = centre + 0.05 * normals, Box(np.array(centre), np.eye(3), np.full(3, 0.1))
        errors = np.full(3000, uncertainty)
        return Completion(
            points, normals[:, 2] > 0.9, normals, errors, box, Status.COMPLETED, 0, None
        )

    sure, unsure = ball([0.0, 0, 0], 0.001), ball([0.07, 0, 0], 0.005)
    left, depths = outside_neighbours(unsure, [sure]), 0.05 - lengths(unsure.points)
    assert lengths(left.points).min() > 0.047
    assert np.sum(depths < 0) <= len(left.points) < 3000
    assert outside_neighbours(sure, [unsure]) is sure


@pytest.mark.parametrize("points", [np.zeros((0, 3)), np.ones((50, 3)), np.full((50, 3), np.nan)])
def test_a_degenerate_frame_leaves_the_pipeline_working(points):
    pipeline, frame = pipeline_with(), shoot([CAN]).frame()
    for _ in range(2):
        pipeline.complete(Frame.from_cloud(points, np.ones(len(points), int)))
    assert pipeline.complete(frame)[0].completion.status is Status.COMPLETED


@pytest.mark.parametrize("up", [True, False])
def test_a_table_and_a_wall_under_one_label_are_no_object(up):
    shot = shoot([cuboid(0.02, 3, 2).moved([-0.7, 0, 0]), CAN], elevation=20)
    frame = shot._replace(mask=shot.mask.clip(1)).frame(**{} if up else {"up": None})
    statuses = [item.completion.status for item in pipeline_with().complete(frame)]
    assert statuses == [Status.POOR_FIT, Status.COMPLETED]
