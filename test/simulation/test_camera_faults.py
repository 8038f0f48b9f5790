"""Each fault of a depth camera or a segmenter, on a square that stands before a wall."""

import numpy as np
import pytest
from scipy import ndimage

from pointmac_ros.simulation.faults import DepthFaults, drawn_masks, measured_depth, random_masks
from pointmac_ros.simulation.rendering import Rendering

LABELS = np.pad(np.ones((31, 31), np.int64), 23)
ROW, EDGE = 38, 23  # through the square, and its first column


def depth_with(near=0.8, **faults):
    exact = np.where(LABELS, near, 1).astype(np.float32)
    rendering = Rendering(exact, LABELS, np.ones_like(exact))
    faults = DepthFaults(**{"noise": 0} | faults)
    return measured_depth(rendering, faults, np.random.default_rng(0)), exact


def test_a_camera_with_no_fault_is_exact():
    np.testing.assert_array_equal(*depth_with())


def test_blending_puts_edge_pixels_between_the_surfaces():
    depth, _ = depth_with(blending=1)
    np.testing.assert_allclose(depth[ROW, EDGE - 2 : EDGE + 2], [1, 0.95, 0.85, 0.8], atol=1e-6)


@pytest.mark.parametrize(("near", "least", "most"), [(0.99, 0, 0.3), (0.8, 0.95, 1)])
def test_stereo_smoothing_rounds_a_low_step_and_keeps_a_high_one(near, least, most):
    depth, _ = depth_with(near, smoothing=4)
    assert least < (depth[ROW, EDGE - 1] - depth[ROW, EDGE]) / (1 - near) < most


def test_the_projectors_shadow_falls_on_the_wall_to_one_side():
    depth, _ = depth_with(shadow=3)
    assert np.flatnonzero(depth[ROW] == 0).tolist() == [EDGE - 3, EDGE - 2, EDGE - 1]


def test_whole_disparities_give_depth_in_steps():
    depth, _ = depth_with(noise=0.003, step=0.004)
    levels = np.unique(depth[LABELS == 0])
    np.testing.assert_allclose(np.diff(levels), 0.004, rtol=0.05)
    assert len(levels) > 3


@pytest.mark.parametrize(
    ("pixels", "change"), [(2, ndimage.binary_dilation), (-2, ndimage.binary_erosion)]
)
def test_masks_grow_and_shrink_as_scipys(pixels, change):
    masks = drawn_masks(LABELS, np.random.default_rng(0), (pixels, pixels), slip=0)
    np.testing.assert_array_equal(masks, change(LABELS, iterations=2))


def test_segmenters_are_exact_tight_loose_shifted_and_coarse():
    rng, disc = np.random.default_rng(0), np.hypot(*np.mgrid[-38:39, -38:39]) < 20
    masks = [random_masks(disc.astype(np.int64), rng) > 0 for _ in range(100)]
    kinds = {(bool((mask & ~disc).any()), bool((disc & ~mask).any())) for mask in masks}
    assert len(kinds) == 4
    assert min(len(np.unique(mask, axis=0)) for mask in masks) < len(np.unique(disc, axis=0)) / 2
