"""Imperfect masks, piles and neighbours, and what the network makes of the frame."""

import runpy
from pathlib import Path

import numpy as np
import pytest
from scipy import ndimage
from stage import CAN, CARTON, cluster_in, pipeline_with, shoot

from pointmac_ros import Completer
from pointmac_ros.completion.preprocess import normalise, sample_evenly
from pointmac_ros.geometry.shapes import join
from pointmac_ros.model.batch import CROP_SIDE
from pointmac_ros.pipeline.carving import outside_neighbours
from pointmac_ros.simulation.procedural import cuboid
from pointmac_ros.training.evaluation.frames import frames_of
from pointmac_ros.training.evaluation.sets import FrameSet
from pointmac_ros.training.pack import Pack

ANTENNA = join([cuboid(0.06, 0.06, 0.05), cuboid(0.006, 0.006, 0.16)])


@pytest.mark.parametrize("shape", [CAN, CARTON, ANTENNA])
@pytest.mark.parametrize("growth", [0, 2])
def test_cleaning_a_mask_keeps_edges_and_thin_parts_and_drops_bleed(shape, growth):
    shot = shoot([shape])
    mask = ndimage.binary_dilation(shot.mask, iterations=growth) if growth else shot.mask
    kept = shot.pose.apply(cluster_in(shot._replace(mask=mask.astype(int))).points)
    exact = shot.pose.apply(shot.frame().data.points(np.flatnonzero(shot.mask)))
    for lowest in (0.015, 0.4 * shape.extent[2]):
        assert np.sum(kept[:, 2] > lowest) > 0.95 * np.sum(exact[:, 2] > lowest)
    assert (np.abs(kept[:, :2]) < shape.extent[:2] / 2 + 0.01).all()


def test_the_crop_shows_the_object_an_occluder_and_the_table_where_they_are():
    post = cuboid(0.03, 0.03, 0.3).moved([0.15, 0.06, 0])  # nearer, and to the right in the image
    scans, _ = normalise([sample_evenly(cluster_in(shoot([CAN, post])), 512)])
    gap, own, other = scans.crop[0].reshape(CROP_SIDE, CROP_SIDE, 3).numpy().transpose(2, 0, 1)
    middle = CROP_SIDE // 2
    rows, columns = np.nonzero(own)
    assert own[middle, middle] and not other[middle, middle]
    assert np.ptp(rows) > 1.3 * np.ptp(columns)
    assert gap[middle, middle:].min() < -0.5 < gap[middle, :middle].min()
    assert gap[middle - 10, middle - 10] > gap[middle + 10, middle - 10]


def test_a_can_that_lies_on_others_does_not_reach_down_to_the_table():
    can = cuboid(0.03, 0.03, 0.1, power=2).turned("x", np.pi / 2).resting()
    layers = [can.turned("z", np.pi / 2 * (level % 2)) for level in range(3)]
    pile = [
        layer.moved([side * (level % 2 == 0), side * (level % 2), 0.03 * level])
        for level, layer in enumerate(layers)
        for side in (-0.032, 0, 0.032)
    ]
    shot = shoot([can.turned("z", 1.2).moved([0, 0, 0.09]), *pile], distance=0.5, elevation=70)
    heights = shot.pose.apply(pipeline_with().complete(shot.frame())[0].completion.points)[:, 2]
    assert np.quantile(heights, 0.01) > 0.08


def test_a_newcomer_is_not_inferred_inside_an_object_that_is_kept():
    block = cuboid(0.1, 0.16, 0.1)
    half_hidden = cuboid(0.04, 0.04, 0.13).moved([-0.07, 0.02, 0])
    left = {}
    for respect in (False, True):
        pipeline = pipeline_with(respect_free_space=respect)
        for step in range(8):
            pipeline.complete(shoot([block], seed=step).frame(step / 10))
        kept, new = (
            o.completion for o in pipeline.complete(shoot([block, half_hidden]).frame(0.8))
        )
        left[respect] = len(new.points) - len(outside_neighbours(new, [kept]).points)
    assert left[True] < left[False] / 5


def test_a_kept_shape_gives_way_to_a_newcomer_that_is_surer():
    slab, behind = cuboid(0.02, 0.1, 0.08), cuboid(0.1, 0.2, 0.16).moved([-0.061, 0, 0])
    pipeline = pipeline_with()
    for step in range(12):  # face on, so that its depth is a guess
        pipeline.complete(shoot([slab], elevation=0, seed=step).frame(step / 10))
    inside = []
    for step in (12, 13):
        frame = shoot([slab, behind], elevation=0, seed=step).frame(step / 10)
        kept, new = (item.completion for item in pipeline.complete(frame))
        inside.append(len(kept.points) - len(outside_neighbours(kept, [new]).points))
    assert inside[1] < inside[0] / 5


def test_the_shipped_uncertainty_is_calibrated_and_the_script_can_scale_it(completer):
    pytest.importorskip("mujoco", reason="settling scenes needs the physics extra")
    script = runpy.run_path(Path(__file__).parents[2] / "scripts/calibrate_uncertainty.py")
    scored = FrameSet(frames_of(Pack.make([], 1.0, 24, np.random.default_rng(0)), 100))
    factor = script["needed_factor"](completer, scored)
    assert 0.8 < factor < 1.2
    doubled = Completer(script["scaled"](completer.network, 2), completer.device, completer.limits)
    assert script["needed_factor"](doubled, scored) == pytest.approx(factor / 2, rel=0.15)
