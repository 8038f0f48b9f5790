"""The public interface, with the shipped weights."""

from dataclasses import replace
from itertools import product

import numpy as np
import pytest
import torch
from device_path import PATHS, completer_on
from scans import (
    HINTS,
    SENSOR,
    block,
    can,
    cluster_of,
    glimpse_of,
    mean_distance,
    reference_of,
    seen,
    shipped_as,
)
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from pointmac_ros import Cluster, Completer, Limits, Status


@pytest.fixture(params=PATHS)
def completer(request):
    return completer_on(request.param)


def assert_same_points(found, expected, tolerance=1e-5):
    """As sets: rounding may tip one inferred point in or out of a gap."""
    assert abs(len(found) - len(expected)) <= 2
    assert (KDTree(expected).query(found)[0] > tolerance).sum() <= 2


@pytest.mark.parametrize("shape", [can, block])
@pytest.mark.parametrize("steps", [0, 3])
def test_the_hidden_side_is_filled_in(shape, steps, device):
    truth, cluster = shape()[0], cluster_of(shape())
    (result,) = Completer.load(device=device).complete([cluster], steps=steps)
    assert (result.status, result.steps) == ("completed", steps)
    assert mean_distance(truth, result.points) < 0.35 * mean_distance(truth, cluster.points)
    assert mean_distance(result.points[~result.observed], truth) < 0.005


@pytest.mark.parametrize("known", list(product([True, False], repeat=3)))
def test_every_hint_is_optional(completer, known):
    withheld = {name: None for name, given in zip(HINTS, known, strict=True) if not given}
    truth, cluster = can()[0], cluster_of(can(), **withheld)
    (result,) = completer.complete([cluster])
    assert mean_distance(truth, result.points) < 0.5 * mean_distance(truth, cluster.points)


@pytest.mark.parametrize("known", list(product([True, False], repeat=3)))
def test_results_follow_the_input_into_a_far_map_frame(completer, known):
    turn, shift = Rotation.random(random_state=3), np.array([412e3, -5_300e3, 80])
    up, points = turn.apply([0, 0, 1]), seen(block(20_000))
    moved = {
        "sensor_origin": turn.apply(SENSOR) + shift,
        "up": up,
        "support_plane": [*up, -up @ shift],
    }
    names = [name for name, given in zip(HINTS, known, strict=True) if given]
    here, there = completer.complete(
        [
            Cluster(points, **{name: HINTS[name] for name in names}),
            Cluster(turn.apply(points) + shift, **{name: moved[name] for name in names}),
        ]
    )
    assert_same_points(turn.inv().apply(there.points - shift), here.points)
    cosines = there.box.rotation.T @ turn.as_matrix() @ here.box.rotation
    # If rounding tips a point out of a gap, other samples choose the axes.
    same_samples = len(there.points) == len(here.points)
    np.testing.assert_allclose(cosines, np.eye(3), atol=1e-4 if same_samples else 0.02)
    np.testing.assert_allclose(there.normals[:100], turn.apply(here.normals[:100]), atol=1e-3)


def test_a_result_is_the_same_alone_and_in_any_batch(completer):
    cluster, others = cluster_of(can()), [cluster_of(block(seed=n)) for n in range(17)]
    (alone,) = completer.complete([cluster])
    assert_same_points(completer.complete([*others, Cluster([]), cluster])[-1].points, alone.points)


def test_measured_points_come_back_unmoved_and_inferred_ones_only_fill_gaps(completer):
    cluster = cluster_of(can())
    (result,) = completer.complete([cluster])
    assert result.points.dtype == np.float64
    np.testing.assert_array_equal(result.points[result.observed], cluster.points)
    inferred = result.points[~result.observed]
    assert KDTree(cluster.points).query(inferred)[0].min() > 0.002
    assert inferred[:, 2].min() > min(0, cluster.points[:, 2].min()) - 1e-9


def test_limits_set_how_many_points_come_back():
    limits, cluster = Limits(measured_points=2000, surface_points=8192), cluster_of(can(200_000))
    (result,) = Completer.load(limits=limits).complete([cluster])
    assert 1000 < result.observed.sum() <= 2000
    assert mean_distance(result.points[result.observed], cluster.points) == 0
    assert 3000 < (~result.observed).sum() < 8192


@pytest.mark.parametrize("wanted", [2048, 10_000])
def test_inferred_points_come_in_the_number_asked_for(wanted):
    completer = Completer.load(limits=Limits(surface_points=512, min_inferred_points=wanted))
    (result,) = completer.complete([cluster_of(can())])
    inferred = result.points[~result.observed]
    assert wanted <= len(np.unique(inferred, axis=0)) < 2.2 * wanted


@pytest.mark.parametrize("shape", [can, block])
def test_the_inferred_surface_is_densest_where_it_is_sure_and_has_no_strays(completer, shape):
    (result,) = completer.complete([cluster_of(shape())])
    tree, inferred = KDTree(result.points), result.points[~result.observed]
    reach = tree.query(inferred, 9)[0][:, -1] / np.linalg.norm(result.box.size)
    surest, *_, least_sure = np.array_split(
        reach[result.uncertainty[~result.observed].argsort()], 4
    )
    assert surest.mean() < 0.85 * least_sure.mean()
    assert np.quantile(reach, 0.99) < 0.065 and reach.max() < 0.1


def test_a_glimpse_is_called_a_guess_and_a_plain_view_is_not(completer):
    results = completer.complete([glimpse_of(can()), cluster_of(block()), cluster_of(can())])
    assert [result.status for result in results] == 3 * ["completed"]
    assert [result.is_guess for result in results] == [True, False, False]


def test_mean_uncertainty_weighs_inferred_points_by_their_own(completer):
    (result,) = completer.complete([cluster_of(can())])
    stated = np.array([0.5, 0.001, 0.003])
    mixed = replace(result, observed=np.array([True, False, False]), uncertainty=stated)
    assert mixed.mean_uncertainty == pytest.approx(0.0025)
    assert result.where(result.observed).mean_uncertainty == 0


def test_normals_point_outward_and_the_box_fits(completer):
    truth, normals = block()
    (result,) = completer.complete([cluster_of(block())])
    agreement = (result.normals * normals[KDTree(truth).query(result.points)[1]]).sum(1)
    assert np.linalg.norm(result.normals, axis=1) == pytest.approx(1, abs=1e-5)
    assert min(agreement[result.observed].mean(), agreement[~result.observed].mean()) > 0.75
    assert result.box.rotation[:, 2] == pytest.approx([0, 0, 1])
    assert result.box.center == pytest.approx([0, 0, 0.1], abs=0.015)
    assert result.box.size == pytest.approx([0.16, 0.07, 0.2], abs=0.03)


def test_uncertainty_is_in_metres_and_larger_where_nothing_was_measured(completer):
    (result,) = completer.complete([cluster_of(can())])
    measured, inferred = result.uncertainty[result.observed], result.uncertainty[~result.observed]
    assert 0 < measured.mean() < inferred.mean() < 0.01


def test_views_from_several_poses_beat_one(completer):
    truth, front = block()[0], seen(block())
    half_turn = [-1, -1, 1]
    origins = np.repeat([SENSOR, SENSOR * half_turn], len(front), axis=0)
    both = Cluster(np.r_[front, front * half_turn], **(HINTS | {"sensor_origin": origins}))
    one, two = completer.complete([cluster_of(block()), both])
    back = truth[KDTree(front).query(truth)[0] > 0.01]
    assert mean_distance(back, two.points) < 0.8 * mean_distance(back, one.points)


def test_adaptation_goes_on_from_a_state():
    completer = Completer(shipped_as("shipped"), torch.device("cpu"), Limits(), guarded=False)
    (start,), (whole,) = (completer.complete([cluster_of(can())], steps=n) for n in (2, 5))
    (resumed,) = completer.complete([cluster_of(can(), state=start.state)], steps=3)
    np.testing.assert_allclose(resumed.state.offsets, whole.state.offsets, atol=1e-7)
    assert_same_points(resumed.points, whole.points)
    assert mean_distance(whole.points, start.points) > 1e-6


def test_it_adapts_inside_inference_mode():
    clusters = [cluster_of(can(height=height)) for height in np.linspace(0.05, 0.2, 6)]
    with torch.inference_mode():
        results = Completer.load().complete(clusters, steps=1)
    assert any(result.state.offsets.any() for result in results)  # the guard turns some down


def test_strays_are_dropped_before_they_can_set_the_scale():
    completer, points = completer_on("host"), seen(can())
    strays = (
        points[::100] + (points[::100] - SENSOR) * np.linspace(0.3, 2, len(points[::100]))[:, None]
    )
    clean, noisy = completer.complete(
        [Cluster(p, **HINTS) for p in (points, np.r_[strays, points])]
    )
    assert noisy.status == Status.COMPLETED
    assert_same_points(noisy.points, clean.points)


def test_a_reference_changes_only_what_the_steps_do(device):
    completer, truth = Completer.load(device=device), block(size=(0.11, 0.07, 0.1))
    end_on = cluster_of(truth).where(seen(truth)[:, 0] < 0.03)
    clusters = [end_on, end_on.replace(reference=reference_of(truth))]
    without, ignored = completer.complete(clusters, steps=0)
    np.testing.assert_allclose(ignored.points, without.points, atol=1e-6)
    usual, adapted = completer.complete(clusters)
    assert (usual.steps, adapted.steps) == (0, 3)
    assert mean_distance(truth[0], adapted.points) < 0.8 * mean_distance(truth[0], usual.points)
