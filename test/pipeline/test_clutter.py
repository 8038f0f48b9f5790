"""Imperfect masks, piles and neighbours, and what the network makes of the frame."""

import runpy
from pathlib import Path

import numpy as np
import pytest
from scipy import ndimage
from stage import CAN, CARTON, cluster_in, pipeline_with, shoot, surface_of

from pointmac_ros import Completer
from pointmac_ros.completion.preprocess import normalise, sample_evenly
from pointmac_ros.geometry.shapes import join
from pointmac_ros.model.batch import CROP_SIDE
from pointmac_ros.pipeline.carving import OverlapRemover, outside_neighbours
from pointmac_ros.pipeline.tracking.track import shape_of
from pointmac_ros.simulation.procedural import cuboid
from pointmac_ros.training.evaluation.frames import frames_of
from pointmac_ros.training.evaluation.sets import FrameSet
from pointmac_ros.training.pack import Pack

SCRIPTS = Path(__file__).parents[2] / "scripts"
ANTENNA = join([cuboid(0.06, 0.06, 0.05), cuboid(0.006, 0.006, 0.16)])
# Seen face on, the slab hides how thin it is.
SLAB, BEHIND = cuboid(0.02, 0.1, 0.08), cuboid(0.1, 0.2, 0.16).moved([-0.061, 0, 0])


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


@pytest.mark.parametrize("blending", [0, 1])
def test_cleaning_a_mask_drops_bleed_onto_a_neighbour_and_the_veil_between(blending):
    shot = shoot([CAN, cuboid(0.05, 0.3, 0.25).moved([-0.12, 0, 0])], elevation=15)
    depth = ndimage.uniform_filter(np.minimum(shot.depth, 2), 1 + 2 * blending)
    mask = np.where(ndimage.binary_dilation(shot.mask == 1, iterations=2), 1, shot.mask)
    shot = shot._replace(depth=depth, mask=mask)
    masked = shot.pose.apply(shot.frame().data.points(np.flatnonzero(mask == 1)))
    kept = shot.pose.apply(cluster_in(shot).points)
    astray, left = (np.hypot(*points[:, :2].T) > 0.05 for points in (masked, kept))
    assert left.sum() < 0.02 * astray.sum()
    assert len(kept) > 0.8 * np.sum(~astray)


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


def share_inside(shape, other):
    """Of its inferred points."""
    left = outside_neighbours(shape, [other])
    return (len(shape.points) - len(left.points)) / np.sum(~shape.observed)


@pytest.mark.parametrize("respect", [False, True])
@pytest.mark.parametrize("slides", [False, True])
def test_a_kept_shape_gives_way_to_a_surer_one_that_appears_or_slides_there(respect, slides):
    scenes = [[SLAB], [SLAB, BEHIND]]
    if slides:
        scenes = [[SLAB, BEHIND.moved([-0.01 * max(n, 0), 0, 0])] for n in range(6, -8, -1)]
    pipeline = pipeline_with(respect_free_space=respect)
    for step, shapes in enumerate(11 * scenes[:1] + scenes):
        objects = pipeline.complete(shoot(shapes, elevation=0, seed=step).frame(step / 10))
    assert (share_inside(*(item.completion for item in objects)) <= 0.02) == respect


def test_overlaps_wait_for_a_frame_with_time_and_are_removed_once():
    pipeline, remover = pipeline_with(respect_free_space=False), OverlapRemover()
    for step in range(13):
        shot = shoot([SLAB, BEHIND][: 1 + (step == 12)], elevation=0, seed=step)
        objects = pipeline.complete(shot.frame(step / 10))
    shapes = [shape_of(objects[0])]
    for deadline in (0, np.inf, np.inf):
        remover.remove(objects, deadline, pipeline.tracker.now)
        shapes.append(shape_of(objects[0]))
    assert shapes[0] is shapes[1] and shapes[2] is shapes[3]
    assert len(shapes[2].points) < len(shapes[1].points)
    assert shapes[2].observed.sum() == shapes[1].observed.sum()


def test_without_tracking_a_shape_gives_way_to_a_known_part(tmp_path):
    np.save(tmp_path / "block.npy", surface_of(BEHIND))
    pipeline = pipeline_with(tracking=False, parts=str(tmp_path))
    (slab,) = pipeline.complete(shoot([SLAB], elevation=0).frame())
    _, block = pipeline.complete(shoot([SLAB, BEHIND], elevation=0).frame())
    assert block.part and share_inside(slab.completion, block.completion) > 0.02
    OverlapRemover().remove([slab, block], np.inf, pipeline.tracker.now)
    assert share_inside(slab.completion, block.completion) == 0


@pytest.fixture(scope="module")
def cluttered_frames():
    pytest.importorskip("mujoco", reason="settling scenes needs the physics extra")
    return frames_of(Pack.make([], 1.0, 24, np.random.default_rng(0)), 100)


def test_in_clutter_shapes_that_are_no_guess_hold_nearly_all_of_the_true_surface(cluttered_frames):
    scores = runpy.run_path(SCRIPTS / "measure_containment.py")["scores"]
    sure = [s for s in scores(cluttered_frames, pipeline_with(tracking=False)) if s.is_sure]
    inside, volume, _ = np.transpose(sure)
    assert len(sure) > 40 and inside.mean() > 0.98 and np.mean(inside < 0.9) < 0.05
    assert 1 < np.median(volume) < 5


def test_the_shipped_uncertainty_is_calibrated_and_can_be_scaled(completer, cluttered_frames):
    script = runpy.run_path(SCRIPTS / "calibrate_uncertainty.py")
    scored = FrameSet(cluttered_frames)
    factor = script["needed_factor"](completer, scored)
    assert 0.8 < factor < 1.2
    doubled = Completer(script["scaled"](completer.network, 2), completer.device, completer.limits)
    assert script["needed_factor"](doubled, scored) == pytest.approx(factor / 2, rel=0.15)
