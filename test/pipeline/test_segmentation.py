"""Which points make an object, when the segmenter is sloppy or there is none."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.ndimage import binary_dilation
from stage import CAN, pipeline_with, shoot, sweep

from pointmac_ros import Status
from pointmac_ros.pipeline.frame import Frame, Source
from pointmac_ros.pipeline.segmentation.raw import segment
from pointmac_ros.pipeline.settings import Settings
from pointmac_ros.simulation.procedural import cuboid

MOBILE = {"input": "raw", "cluster_gap": 0.5, "support_clearance": 0.2, "min_points": 20}


@pytest.mark.parametrize(("pixels", "elevation"), [(1, 30), (3, 30), (1, 50)])
def test_a_mask_that_bleeds_onto_the_table_does_not_stretch_the_object(pixels, elevation):
    shot = shoot([CAN], elevation=elevation)
    bled = shot._replace(mask=binary_dilation(shot.mask, iterations=pixels).astype(int))
    (item,) = pipeline_with().complete(bled.frame())
    assert item.completion.box.size == pytest.approx([0.07, 0.07, 0.12], abs=0.016)


def test_an_object_flatter_than_the_clearance_is_kept():
    (item,) = pipeline_with().complete(shoot([cuboid(0.14, 0.07, 0.008)]).frame())
    assert item.completion.box.size[:2] == pytest.approx([0.14, 0.07], abs=0.015)


def test_a_small_table_is_the_support_though_more_of_the_floor_shows():
    shot = shoot(
        [cuboid(0.25, 0.25, 0.3), CAN.moved([0, 0, 0.3])], elevation=60, target=(0, 0, 0.35)
    )
    assert (shot.mask == 0).sum() > 3 * (shot.mask == 1).sum()
    (item,) = pipeline_with(ignore_labels=[0, 1]).complete(shot.frame())
    assert shot.pose.apply_to_plane(item.cluster.support_plane) == pytest.approx(
        [0, 0, 1, -0.3], abs=0.01
    )


def test_a_table_of_an_ignored_class_is_still_the_support():
    shot = shoot([CAN])
    frame = shot.frame(sources={0: Source(class_name="table"), 1: Source(class_name="can")})
    (item,) = pipeline_with(ignore_classes="table").complete(frame)
    assert shot.pose.apply_to_plane(item.cluster.support_plane) == pytest.approx(
        [0, 0, 1, 0], abs=0.005
    )


@pytest.mark.parametrize(("distance", "objects"), [(0.3, 1), (2.0, 0)])
def test_a_low_rise_is_an_object_nearby_and_the_sensors_warp_far_off(distance, objects):
    x, y = np.random.default_rng(0).uniform(-0.3, 0.3, (2, 20_000))
    points = np.c_[x, y, 0.015 * (np.hypot(x, y) < 0.08) - distance]
    assert len(segment(Frame(points), Settings()).sources) == objects


@pytest.mark.parametrize("width", [2, 3, 5])
def test_the_floor_of_a_corridor_is_found(width):
    walls = [cuboid(30, 0.1, 2.6).moved([0, side * width / 2, 0]) for side in (-1, 1)]
    frame = segment(sweep([*walls, cuboid(0.5, 0.5, 0.8).moved([2.5, 0, 0])]), Settings(**MOBILE))
    assert frame.support == pytest.approx([0, 0, 1, 0.6], abs=0.05)
    crate = np.linalg.norm(frame.points - [2.25, 0, 0], axis=1).argmin()
    assert frame.labels[crate] in frame.sources


@pytest.mark.parametrize(("turn", "status"), [(0, Status.POOR_FIT), (np.pi, Status.COMPLETED)])
def test_a_corner_is_a_rooms_from_inside_and_an_objects_from_outside(turn, status):
    walls = [cuboid(0.1, 2, 2).moved([1, 0, 0]), cuboid(2, 0.1, 2).moved([0, 1, 0])]
    frame = sweep([wall.turned("z", turn).moved([3.5, 3, 0]) for wall in walls])
    pipeline = pipeline_with(**MOBILE)
    (item,) = pipeline.complete(frame)
    assert item.completion.status is status


def test_objects_under_one_label_pass_through_when_seen_from_above():
    shot = shoot([CAN.moved([along, 0, 0]) for along in (-0.12, 0.12)], elevation=60)
    frame = replace(shot.frame(), labels=shot.frame().labels.clip(0, 1))
    assert pipeline_with().complete(frame)[0].completion.status is Status.POOR_FIT
