"""The fused CPU network against the torch one, which defines it."""

import numpy as np
import pytest
import torch
from scans import HINTS, block, can, cluster_of, offsets_that_fit, reference_of, shipped_as

from pointmac_ros.completion.preprocess import normalise, sample_evenly
from pointmac_ros.model.adaptation import begin
from pointmac_ros.model.fused import activations, matrices
from pointmac_ros.model.fused.adaptation import FusedAdaptation, FusedNetwork
from pointmac_ros.model.fused.encoder import Scan
from pointmac_ros.model.fused.patches import sample, sample_by_certainty


@pytest.fixture(scope="module")
def twins():
    network = shipped_as("shipped")
    return network, FusedNetwork(network)


def scans_of(shape, reference=None, **hints):
    cluster = cluster_of(shape, **hints).replace(reference=reference)
    return normalise([sample_evenly(cluster, 512)])[0]


def fused_for(network, scans, offsets=None):
    return FusedAdaptation(network, Scan.of(*(part[0].numpy() for part in scans)), offsets)


@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize("add", [False, True])
def test_products_of_every_shape(transposed, add):
    rng = np.random.default_rng(0)
    for height, depth, width in [(1, 1, 1), *rng.integers(1, 100, (60, 3))]:
        a, b, start = (
            rng.integers(-9, 9, shape).astype(np.float32)  # whole numbers sum exactly
            for shape in [(height, depth), (depth, width), (height + 1, width)]
        )
        out = start.copy()
        matrices.multiply(out[:-1], a.T.copy() if transposed else a, b, transposed, add)
        np.testing.assert_array_equal(out[:-1], a @ b + add * start[:-1])
        np.testing.assert_array_equal(out[-1], start[-1])


def test_the_exponential_is_as_good_as_float32():
    powers = np.linspace(-39, 39, 999, dtype=np.float32)
    np.testing.assert_allclose([activations.exp(x) for x in powers], np.exp(powers), rtol=5e-6)


@pytest.mark.parametrize("shape", [can, block])
@pytest.mark.parametrize(
    "withheld", [[], ["reference"], ["support_plane"], ["sensor_origin"], ["reference", *HINTS]]
)
@torch.no_grad()
def test_each_step_is_the_one_that_autograd_takes(twins, shape, withheld):
    evidence = {"reference": reference_of(shape())} | dict.fromkeys(withheld)
    scans, offsets = scans_of(shape(), **evidence), None
    for _ in range(3):
        # Both start from the same place, since a nearest neighbour may change on the way.
        plain = begin(twins[0], scans, offsets)
        fused = fused_for(twins[1], scans, None if offsets is None else offsets[0].numpy())
        expected = plain.answer(guarded=False).surfaces.coefficients[0]
        np.testing.assert_allclose(fused.answer(guarded=False)[0], expected, atol=2e-4)
        before = plain.offsets
        plain.step()
        fused.step()
        offsets, found = plain.offsets, torch.from_numpy(fused.answer(guarded=False)[1])
        assert (found - offsets).norm() < 0.01 * (offsets - before).norm()


@torch.no_grad()
def test_both_read_the_frame_alike_and_it_changes_the_answer(twins):
    from stage import CAN, CARTON, cluster_in, shoot

    cluster = cluster_in(shoot([CAN, CARTON.moved([0.1, 0.09, 0])]))
    scans, _ = normalise([sample_evenly(cluster, 512)])
    read, blind = (
        twins[0](each).coefficients[0] for each in (scans, scans._replace(crop=0 * scans.crop))
    )
    np.testing.assert_allclose(fused_for(twins[1], scans).answer(guarded=False)[0], read, atol=2e-4)
    assert (read - blind).abs().max() > 0.05


def test_resting_changes_no_answer(twins):
    awake, rested = (fused_for(twins[1], scans_of(can())) for _ in range(2))
    rested.rest()
    awake.step()
    rested.step()
    np.testing.assert_array_equal(awake.answer(False)[0], rested.answer(False)[0])


@pytest.mark.parametrize("scale", [1, -1, 1e4, np.nan])
def test_the_guard_keeps_only_offsets_that_fit_better(twins, scale):
    scans = scans_of(block())
    offsets = scale * offsets_that_fit(twins[0], scans, -1)[0].numpy()
    coefficients, kept = fused_for(twins[1], scans, offsets).answer()
    assert np.array_equal(coefficients, fused_for(twins[1], scans).answer()[0]) == (scale != 1)
    np.testing.assert_array_equal(kept, offsets if scale == 1 else 0)


@pytest.mark.parametrize("sampler", [sample, sample_by_certainty])
def test_samples_lie_where_torch_puts_them(twins, sampler):
    patches = twins[0](scans_of(can()))
    surface = getattr(patches, sampler.__name__)(2048)
    expected = torch.cat([part[0].reshape(2048, -1) for part in surface], dim=1)
    np.testing.assert_allclose(sampler(patches.coefficients[0].numpy(), 2048), expected, atol=1e-5)


def test_a_patch_gets_samples_in_inverse_proportion_to_its_uncertainty():
    squares = np.zeros((3, 6, 7), np.float32)
    squares[:, 1, 0] = squares[:, 2, 1] = 1
    squares[:, 0, 2], squares[:, 0, 6] = range(3), np.log([20, 80, 40])
    points = sample_by_certainty(squares, 700)[:, :3]
    assert np.bincount(points[:, 2].astype(int)) == pytest.approx([400, 100, 200], abs=2)
    for level in range(3):
        own = points[points[:, 2] == level]
        quarters = np.histogram2d(*own[:, :2].T, 2, [[-1, 1], [-1, 1]])[0]
        assert quarters == pytest.approx(len(own) / 4, abs=4)
