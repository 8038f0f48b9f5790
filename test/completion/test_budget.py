"""The budget, on a clock that only the stages move: no test here depends on the machine's speed."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch
from device_path import with_device_geometry
from scans import HINTS, SENSOR, can, cluster_of, reference_of, seen, shipped_as

from pointmac_ros import Cluster, Completer, Limits
from pointmac_ros.bench.scenes import as_frame, scene
from pointmac_ros.completion import backends, budget, jobs, scheduler
from pointmac_ros.completion import completer as completer_module
from pointmac_ros.completion.device_geometry import DeviceGeometry
from pointmac_ros.model import adaptation
from pointmac_ros.model.fused.adaptation import FusedAdaptation
from pointmac_ros.pipeline import pipeline, references
from pointmac_ros.pipeline.frame import Frame
from pointmac_ros.pipeline.settings import Settings


@pytest.fixture
def clock(monkeypatch):
    """For each object, preprocessing takes 2 ms, a step 1 ms and postprocessing 3 ms."""
    clock = SimpleNamespace(ms=0.0, slowness=1)
    for module in (budget, completer_module, pipeline, references, scheduler):
        monkeypatch.setattr(module, "time", SimpleNamespace(monotonic=lambda: clock.ms / 1000))

    def charge(owner, name, ms):
        real = getattr(owner, name)

        def charged(first, *rest):
            objects = 1 + len(first.offsets) if owner is adaptation.Adaptation else 1  # and a start
            clock.ms += clock.slowness * ms * objects
            return real(first, *rest)

        monkeypatch.setattr(owner, name, charged)

    monkeypatch.setattr(backends, "_ENCODING", 0)  # here, the first step costs like the others
    charge(jobs, "clean", 2)
    charge(FusedAdaptation, "step", 1)
    charge(adaptation.Adaptation, "step", 1)
    charge(jobs, "join_surface", 3)
    clock.charge = charge
    return clock


def warmed(completer):
    """One that has seen enough of the tests' object to know its costs well."""
    completer.warm_up()
    for _ in range(20):
        completer.complete([cluster_of(can())], steps=1)
    return completer


@pytest.fixture
def timed(clock):
    return warmed(Completer.load(device="cpu"))


def pipeline_within(budget_ms, **settings):
    frames = pipeline.Pipeline(Settings(budget_ms=budget_ms, device="cpu", threads=1, **settings))
    frames.warm_up()
    return frames


def test_objects_come_before_steps_and_the_budget_holds(timed, clock):
    cluster = cluster_of(can())
    for budget_ms, completed, steps in [
        (0, 0, [0, 0, 0, 0]),
        (11, 2, [0, 0, 0, 0]),
        (17, 3, [0, 0, 0, 1]),
        (27.5, 4, [1, 2, 2, 2]),  # 20 ms for the objects leaves room for seven steps
        (40, 4, [3, 3, 3, 3]),
    ]:
        start = clock.ms
        results = timed.complete([cluster] * 4, steps=3, budget_ms=budget_ms)
        assert clock.ms - start <= budget_ms
        statuses = ["completed"] * completed + ["out_of_time"] * (4 - completed)
        assert [r.status for r in results] == statuses
        assert sorted(r.steps for r in results) == steps
        for late in results[completed:]:
            np.testing.assert_array_equal(late.points, cluster.points)


def test_a_batch_holds_the_budget_too(clock):
    completer = Completer(shipped_as("paper"), torch.device("cpu"), Limits())
    warmed(completer)
    for budget_ms, completed, steps in [(0, 0, 0), (12, 2, 0), (27.5, 4, 1), (40, 4, 3)]:
        start = clock.ms
        results = completer.complete([cluster_of(can())] * 4, steps=3, budget_ms=budget_ms)
        assert clock.ms - start <= budget_ms
        assert sum(r.status == "completed" for r in results) == completed
        assert results[0].steps == steps


def test_the_devices_geometry_counts_against_the_budget(clock, monkeypatch):
    def sample(geometry, clusters, real=DeviceGeometry.sample):
        clock.ms += 2 * (1 + len(clusters))
        return real(geometry, clusters)

    monkeypatch.setattr(DeviceGeometry, "sample", sample)
    clock.charge(jobs, "scan_of", 1)
    clock.charge(jobs, "restore", 2)
    completer = warmed(with_device_geometry(Completer.load(device="cpu")))
    for budget_ms, completed, steps in [(0, 0, 0), (14, 2, 0), (29.5, 4, 1), (45, 4, 3)]:
        start = clock.ms
        results = completer.complete([cluster_of(can())] * 4, steps=3, budget_ms=budget_ms)
        assert clock.ms - start <= budget_ms
        assert sum(r.status == "completed" for r in results) == completed
        assert results[0].steps == steps


def test_the_worse_fit_gets_the_only_step(timed):
    clean, rough = cluster_of(can()), Cluster(seen(can(), noise=0.003), **HINTS)
    for clusters, steps in [([clean, rough], [0, 1]), ([rough, clean], [1, 0])]:
        assert [r.steps for r in timed.complete(clusters, 3, budget_ms=12)] == steps


def test_time_is_kept_for_passing_the_rest_through(clock):
    clock.charge(jobs, "as_measured", 1)
    completer, clusters = warmed(Completer.load(device="cpu")), [cluster_of(can())] * 30
    completer.complete(clusters, 3, budget_ms=0)
    start = clock.ms
    results = completer.complete(clusters, 3, budget_ms=51)
    assert 48 < clock.ms - start <= 51
    assert sum(r.status == "completed" for r in results) == 4


def test_priority_goes_first_and_then_the_nearest(timed):
    far = {"sensor_origin": 3 * SENSOR}
    clusters = [cluster_of(can(), **far), cluster_of(can()), cluster_of(can(), **far, priority=1)]
    for budget_ms, expected in [(6, [False, False, True]), (12, [False, True, True])]:
        assert [r.status == "completed" for r in timed.complete(clusters, 0, budget_ms)] == expected


def test_it_recovers_from_a_stall(timed, clock):
    clock.slowness = 100
    timed.complete([cluster_of(can())], 3)
    clock.slowness = 1
    steps = [timed.complete([cluster_of(can())], 3, budget_ms=12)[0].steps for _ in range(30)]
    assert (steps[0], steps[-1]) == (0, 3)


def test_a_frames_budget_runs_from_its_arrival(clock):
    frames = pipeline_within(50, tracking=False)
    frame = Frame(cluster_of(can()).points - SENSOR).as_one_object()
    for waited_ms, status in [(0, "completed"), (48, "out_of_time")]:
        (item,) = frames.complete(frame, arrival=(clock.ms - waited_ms) / 1000)
        assert item.completion.status == status


def test_no_object_starves(clock):
    frames, clusters, served = pipeline_within(14, tracking=False), scene(6, 2000), []
    for n in range(14):
        objects = frames.complete(as_frame(clusters, n / 10))
        served.append({item.id for item in objects if item.completion.status == "completed"})
    assert max(map(len, served)) == 2
    assert len(set.union(*served[-3:])) == 6


def test_time_is_kept_for_sending(clock):
    frames, frame = pipeline_within(40, tracking=False), as_frame(scene(6, 2000))
    for _ in range(10):
        start = clock.ms
        frames.complete(frame)
        with frames.publishing():
            clock.ms += 15
    assert 34 < clock.ms - start <= 40


def test_under_overload_objects_become_whole_and_stay_so_and_then_get_their_steps(clock):
    frames, clusters, whole = pipeline_within(14, steps=3), scene(6, 2000), []
    for n in range(25):
        start, objects = clock.ms, frames.complete(as_frame(clusters, n / 10))
        whole.append(sum(item.completion.status == "completed" for item in objects))
        assert clock.ms - start <= 14
        assert all(item.velocity is not None for item in objects) == (n > 0)
    assert (whole[0], whole[4], whole == sorted(whole)) == (2, 6, True)
    assert [item.completion.steps for item in objects] == 6 * [3]
    start = clock.ms
    frames.complete(as_frame(clusters, 2.5))
    assert clock.ms == start


def test_a_crowd_whose_passing_through_takes_the_whole_budget_is_still_completed(clock):
    frames, clusters = pipeline_within(40), scene(6, 2000)
    for n in range(8):
        objects = frames.complete(as_frame(clusters, n / 10), arrival=clock.ms / 1000 - 0.05)
    assert {item.completion.status for item in objects} == {"completed"}


def test_a_still_object_spreads_its_steps_over_frames(clock):
    clock.charge(FusedAdaptation, "step", 4)
    frames, clusters, steps = pipeline_within(14, steps=3), scene(1, 2000), []
    for n in range(12):
        start, (item,) = clock.ms, frames.complete(as_frame(clusters, n / 10))
        assert clock.ms - start <= 14  # too little for three steps of 5 ms
        steps.append(item.completion.steps)
    assert (steps[0], steps[-1]) == (1, 3)


def test_priority_holds_between_objects_that_take_steps_and_those_that_do_not(timed):
    urgent = cluster_of(can(), priority=1).replace(reference=reference_of(can()))
    results = timed.complete([cluster_of(can()), urgent], budget_ms=7)
    assert [result.status for result in results] == ["out_of_time", "completed"]


def test_warming_up_keeps_the_limits_that_were_asked_for():
    assert pipeline_within(100, measured_points=2048).completer.limits.measured_points == 2048
