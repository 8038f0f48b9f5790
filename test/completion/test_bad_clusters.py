import numpy as np
import pytest
import torch
from device_path import PATHS, completer_on
from scans import HINTS, SENSOR, can, cluster_of, seen, shipped_as

from pointmac_ros import AdaptationState, Cluster, Completer, InputError, Limits
from pointmac_ros.completion.limits import RANGES

RNG = np.random.default_rng(0)
BALL = RNG.normal(size=(500, 3))
DEGENERATE = {
    "empty": (np.zeros((0, 3)), "too_few_points"),
    "one point": (np.ones((1, 3)), "too_few_points"),
    "identical points": (np.ones((9000, 3)), "too_few_points"),
    "three points, repeated": (np.tile(np.eye(3), (50, 1)), "too_few_points"),
    "all NaN": (np.full((50, 3), np.nan), "too_few_points"),
    "1e30": (BALL * 1e30, "too_few_points"),
    "millimetres": (seen(can()) * 1000, "too_large"),
    "a line": (np.linspace([0, 0, 0], [0.2, 0, 0], 200), None),
    "a plane": (RNG.random((400, 3)) * [0.2, 0.2, 0], None),
    "below the sensor": (BALL * 0.03 + SENSOR * [1, 1, 0], None),
    "around the sensor": (np.r_[BALL, -BALL, [[0, 0, 0]]] + SENSOR, None),
}


@pytest.fixture(params=PATHS)
def completer(request):
    return completer_on(request.param)


@pytest.mark.parametrize("hints", [HINTS, {}], ids=["hints", "no hints"])
@pytest.mark.parametrize("name", DEGENERATE)
def test_a_degenerate_cluster_gets_a_finite_answer_and_harms_no_other(completer, name, hints):
    (points, status), good = DEGENERATE[name], cluster_of(can())
    result, neighbour = completer.complete([Cluster(points, **hints), good])
    assert status in (None, result.status)
    for values in (result.points, result.normals, result.uncertainty, result.box.corners()):
        assert np.isfinite(values).all()
    assert np.linalg.norm(result.normals, axis=1) == pytest.approx(1, abs=1e-5)
    if result.status != "completed":
        np.testing.assert_array_equal(result.points, points[(np.abs(points) < 1e9).all(1)])
        assert result.observed.all()
    np.testing.assert_allclose(
        neighbour.box.size, completer.complete([good])[0].box.size, atol=1e-5
    )


def test_nan_and_inf_are_ignored_in_points_and_in_their_origins(completer):
    points = seen(can())
    dirty = np.r_[[[np.nan, 0, 0], [0, np.inf, 0], [0, 0, -np.inf], [0, 0, 0]], points]
    origins = np.tile(SENSOR, (len(dirty), 1))
    origins[3] = np.nan
    found = completer.complete([Cluster(dirty, origins)])[0]
    np.testing.assert_array_equal(
        found.points, completer.complete([Cluster(points, SENSOR)])[0].points
    )


def test_one_nan_origin_broadcast_to_all_points_leaves_none(completer):
    points = seen(can())
    (result,) = completer.complete([Cluster(points, np.broadcast_to(np.nan, points.shape))])
    assert (result.status, len(result.points)) == ("too_few_points", 0)


@pytest.mark.parametrize("max_size", RANGES["max_size"])
def test_the_warm_up_reaches_the_network_whatever_the_largest_size(max_size):
    completer = Completer.load(device="cpu", limits=Limits(max_size=max_size))
    completer.warm_up()
    assert all(completer.costs.of(stage, 1) for stage in ("forward", "step", "postprocess"))


def test_a_surface_that_misses_its_scan_is_a_poor_fit():
    network, cluster = shipped_as("shipped"), cluster_of(can())
    network.decoder.start += 5
    completer = Completer(network, torch.device("cpu"), Limits())
    (result,) = completer.complete([cluster], steps=1)
    assert (result.status, result.steps, result.state) == ("poor_fit", 1, None)
    np.testing.assert_array_equal(result.points, cluster.points)


def test_a_state_from_another_checkpoint_is_set_aside(completer, caplog):
    foreign = cluster_of(can(), state=AdaptationState(np.ones(3), "another"))
    (result,) = completer.complete([foreign], steps=0)
    assert not result.state.offsets.any()
    assert "another checkpoint" in caplog.text


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"points": np.zeros((5, 4))}, r"points must have shape \(N, 3\), not \(5, 4\)"),
        ({"points": "cloud.pcd"}, "points must be numbers"),
        ({"sensor_origin": np.zeros((2, 3))}, r"sensor_origin must have shape \(3,\) or \(5, 3\)"),
        ({"up": [0, 0, 0]}, "up has no direction"),
        ({"up": [0, 0, np.nan]}, "up must be finite"),
        ({"support_plane": [0, 0, 1]}, r"support_plane must have shape \(4,\)"),
        ({"state": "abc"}, "state must be an earlier result's"),
        ({"priority": np.nan}, "priority must be finite"),
    ],
)
def test_a_wrong_argument_is_named(arguments, cause):
    with pytest.raises(InputError, match=cause):
        Cluster(**({"points": np.ones((5, 3))} | arguments))


@pytest.mark.parametrize(
    "call",
    [
        {"steps": -1},
        {"steps": 1.5},
        {"budget_ms": -1},
        {"budget_ms": np.nan},
        {"clusters": [np.ones((5, 3))]},
    ],
)
def test_a_wrong_call_is_named(completer, call):
    with pytest.raises(InputError, match=next(iter(call))):
        completer.complete(**({"clusters": []} | call))


def test_a_device_that_is_not_there_is_an_error():
    with pytest.raises(InputError, match="was asked for, but torch"):
        Completer.load(device=f"cuda:{torch.cuda.device_count()}")
    with pytest.raises(InputError, match="device must be auto, cpu, cuda or cuda:N, not 'gpu'"):
        Completer.load(device="gpu")


def test_auto_says_which_device_it_took(caplog):
    with caplog.at_level("INFO", "pointmac_ros"):
        completer = Completer.load()
    assert f"completing on {completer.device}" in caplog.text
