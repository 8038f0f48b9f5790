"""Cleaning, sampling and postprocessing on the device, against the host's."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from conftest import NO_GPU
from device_path import Watching, completer_on, with_device_geometry
from scans import HINTS, SENSOR, block, can, cluster_of, mean_distance, seen
from scipy.spatial import KDTree

from pointmac_ros import Cluster, Completer, Limits
from pointmac_ros.completion import backends, jobs
from pointmac_ros.completion.device_geometry import DeviceGeometry
from pointmac_ros.completion.postprocess import join_surface, restore
from pointmac_ros.completion.preprocess import clean, sample_evenly, scan_of
from pointmac_ros.model.config import ModelConfig
from pointmac_ros.model.graphs import BatchedFunction

RNG = np.random.default_rng(0)


def dirty(points):
    """With strays along the rays, flying pixels, and some of the table."""
    strays = points[:20] + (points[:20] - SENSOR) * np.linspace(0.3, 2, 20)[:, None]
    flying = points[:15] + RNG.normal(0, 0.03, (15, 3))
    return np.r_[strays, points, flying, RNG.normal(0, [0.05, 0.05, 0.0003], (100, 3))]


@pytest.fixture
def host_calls(monkeypatch):
    """The stages that have run on the host."""
    calls = []

    def note(name, real):
        monkeypatch.setattr(jobs, name, lambda *given: calls.append(name) or real(*given))

    for name in ("clean", "join_surface"):
        note(name, getattr(jobs, name))
    return calls


def test_cleaning_keeps_the_hosts_points(device):
    geometry = completer_on(device).backend.geometry
    clusters = [Cluster(dirty(seen(shape)), **HINTS) for shape in (can(), block(), can(1500))]
    clusters += [Cluster(clusters[0].points), Cluster(clusters[1].points, SENSOR)]
    for batch in (clusters, clusters[3:]):
        for cluster, (cleaned, chosen) in zip(batch, geometry.sample(batch), strict=True):
            assert len(cleaned.points) < len(cluster.points) - 20
            np.testing.assert_array_equal(cleaned.points, clean(cluster, 4096).points)
            assert len(chosen.points) == 512 and mean_distance(chosen.points, cleaned.points) == 0


@pytest.mark.parametrize("count", [30_000, 42_000, 400_000])
def test_a_large_cluster_is_thinned_evenly_and_keeps_its_origins(device, count):
    points = seen(can(count))
    cluster = Cluster(points, **(HINTS | {"sensor_origin": SENSOR + points / 100}))
    ((cleaned, _),) = completer_on(device).backend.geometry.sample([cluster])
    apart, rows = KDTree(points).query(cleaned.points)
    assert 2048 < len(rows) <= 4096 and not apart.any() and (np.diff(rows) > 0).all()
    np.testing.assert_array_equal(cleaned.sensor_origin, cluster.sensor_origin[rows])
    hosts = clean(cluster, 4096).points
    assert mean_distance(points, cleaned.points) < 1.2 * mean_distance(points, hosts)


def test_postprocessing_gives_the_hosts_result(completer, device):
    front, half_turn = seen(block(4000)), [-1, -1, 1]
    origins = np.repeat([SENSOR, SENSOR * half_turn], len(front), axis=0)
    clusters = [
        Cluster(np.r_[front, front * half_turn], **(HINTS | {"sensor_origin": origins})),
        cluster_of(block(size=(0.16, 0.003, 0.2))),
        cluster_of(block(), support_plane=[0, 0, 1, -0.02]),
        Cluster(front),
    ]
    surfaces = []
    for cluster in clusters:
        frame = (chosen := sample_evenly(cluster, 512)).object_frame()
        ((coefficients, _),) = backends.run(completer.backend, [(scan_of(chosen, frame), None)], 0)
        surfaces.append((cluster, frame, coefficients))
    surfaces[2][2][::16, 0, 2] -= 0.3  # below the support
    surfaces[3][2][5, 1, :3] += 2  # scattered
    joined = completer_on(device).backend.geometry.join(surfaces)
    for (cluster, frame, coefficients), own in zip(surfaces, joined, strict=True):
        hosts = join_surface(cluster, frame, coefficients, Limits())
        found, expected = (restore(cluster, frame, each, 0, None) for each in (own, hosts))
        assert own.misfit == pytest.approx(hosts.misfit, rel=1e-3)
        assert abs(len(found.points) - len(expected.points)) <= 2
        apart, rows = KDTree(expected.points).query(found.points)
        same = (apart < 1e-6) & ((found.normals * expected.normals[rows]).sum(1) > 0.9999)
        assert (~same).sum() <= 5  # where rounding picks between two samples
        np.testing.assert_allclose(found.uncertainty[same], expected.uncertainty[rows][same], 0.01)
        # One point more would change the sample that chooses the axes, so the host gets the same.
        box = restore(cluster, frame, own._replace(upright_box=None), 0, None).box
        np.testing.assert_allclose(found.box.corners(), box.corners(), atol=1e-4)
        assert found.box.contains(cluster.points, 1e-12).all()


@pytest.mark.parametrize("fault", [5, np.nan, np.inf])
def test_a_surface_that_misses_or_is_not_finite_does_not_fit(completer, device, fault):
    frame = (cluster := sample_evenly(cluster_of(can()), 512)).object_frame()
    ((good, _),) = backends.run(completer.backend, [(scan_of(cluster, frame), None)], 0)
    bad = good.copy()
    bad[slice(None) if fault == 5 else 7, 0, 0] += fault
    joined = completer_on(device).backend.geometry.join([(cluster, frame, c) for c in (bad, good)])
    assert [each.fits for each in joined] == [False, True]


def test_the_stages_never_wait_for_the_host():
    """Meta tensors take CUDA's branches, and raise if a value, or a shape from values, is read."""
    geometry, calls = DeviceGeometry(torch.device("meta"), 16, Limits(), ModelConfig()), []

    def note(name, args):
        on_host = [a for a in args if isinstance(a, torch.Tensor) and a.is_cpu]
        assert not any(a.ndim or name == "where" for a in on_host), name  # it uploads scalars too
        calls.append(name)
        return args

    with Watching(note):
        for function in geometry.functions:
            function.run(16)
        with pytest.raises(AssertionError):
            torch.ones(3).to("meta")
    assert "bmm" in calls


def test_the_host_does_only_what_other_limits_need(device, host_calls):
    completer = with_device_geometry(Completer.load(device=device))
    for changes, expected in [
        ({}, []),
        ({"min_points": 20, "max_size": 1.0, "min_inferred_points": 100}, []),
        ({"min_inferred_points": 3000}, ["join_surface"]),
        ({"measured_points": 1024}, ["clean", "join_surface"]),
        ({"surface_points": 512}, ["clean", "join_surface"]),
    ]:
        completer.limits = limits = replace(Limits(), **changes)
        host_calls.clear()
        (result,) = completer.complete([cluster_of(can())], 0)
        assert (result.status, host_calls) == ("completed", expected)
        assert result.observed.sum() <= limits.measured_points
        assert (~result.observed).sum() >= limits.min_inferred_points


def test_it_can_be_made_for_other_limits(device, host_calls):
    limits = Limits(measured_points=1500, surface_points=3000)
    completer = with_device_geometry(Completer.load(device=device, limits=limits))
    host_calls.clear()
    (result,) = completer.complete([cluster_of(can(20_000))], 0)
    assert not host_calls
    assert 750 < result.observed.sum() <= 1500 and 1500 < (~result.observed).sum() < 3000


@pytest.mark.parametrize("stage", ["sample", "join"])
def test_the_host_takes_over_when_memory_runs_out(device, stage, monkeypatch):
    completer = with_device_geometry(Completer.load(device=device))

    def fail(*_):
        raise torch.cuda.OutOfMemoryError("CUDA out of memory")

    monkeypatch.setattr(DeviceGeometry, stage, fail)
    results = completer.complete([cluster_of(block(seed=seed)) for seed in range(3)], 1)
    assert [(result.status, result.steps) for result in results] == 3 * [("completed", 1)]
    assert completer.backend.geometry is None


def test_a_replay_that_misses_its_inputs_is_noticed():
    geometry = DeviceGeometry(torch.device("cpu"), 1, Limits(), ModelConfig())
    geometry.sample([cluster_of(can(), support_plane=None)])
    geometry.sampling.replays[1] = lambda: None
    assert geometry.sampling.agrees()
    geometry.sample([cluster_of(block(), support_plane=None)])
    assert not geometry.sampling.agrees()


@NO_GPU
def test_a_warm_gpu_gives_the_hosts_shapes_from_graphs_alone(completer, host_calls):
    warm, clusters = Completer.load(device="cuda"), [cluster_of(can(seed=n)) for n in range(19)]
    warm.warm_up()
    assert sorted(warm.backend.recordings) == [1, 4, 16]
    assert [sorted(each.replays) for each in warm.backend.geometry.functions] == 3 * [[1, 4, 16]]
    expected = completer.complete(clusters)
    host_calls.clear()
    for count in (1, 19, 3, 16):
        for found, hosts in zip(warm.complete(clusters[-count:]), expected[-count:], strict=True):
            np.testing.assert_array_equal(
                found.points[found.observed], hosts.points[hosts.observed]
            )
            assert mean_distance(found.points[~found.observed], hosts.points) < 0.002
    assert not host_calls


@NO_GPU
def test_graphs_that_disagree_leave_the_geometry_on_the_host(monkeypatch, caplog):
    monkeypatch.setattr(BatchedFunction, "agrees", lambda _: False)
    completer = Completer.load(device="cuda")
    completer.warm_up()
    assert completer.backend.geometry is None and "stays on the CPU" in caplog.text
    assert completer.complete([cluster_of(can())])[0].status == "completed"
