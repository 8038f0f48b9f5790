"""The budget, on a clock that only the stages move: no test here depends on the machine's speed."""

from types import SimpleNamespace

import numpy as np
import pytest
from scans import SENSOR, can, cluster_of

from pointmac_ros import Completer
from pointmac_ros.completion import budget, jobs
from pointmac_ros.completion import completer as completer_module
from pointmac_ros.pipeline import pipeline
from pointmac_ros.pipeline.frame import Frame
from pointmac_ros.pipeline.settings import Settings


@pytest.fixture
def clock(monkeypatch):
    """For each object, admitting takes 2 ms, a step 1 ms and finishing 3 ms, times `slowness`."""
    clock = SimpleNamespace(ms=0.0, slowness=1)
    for module in (budget, pipeline):
        monkeypatch.setattr(module, "time", SimpleNamespace(monotonic=lambda: clock.ms / 1000))

    def charge(owner, name, ms):
        real = getattr(owner, name)

        def charged(first, *rest):
            clock.ms += clock.slowness * ms * (len(first) if owner is jobs.JobBatch else 1)
            return real(first, *rest)

        monkeypatch.setattr(owner, name, charged)

    charge(completer_module, "admit", 2)
    charge(jobs.JobBatch, "step", 1)
    charge(jobs.JobBatch, "finish", 3)
    clock.charge = charge
    return clock


@pytest.fixture
def timed(clock):
    completer = Completer.load(device="cpu")
    completer.warm_up()
    return completer


@pytest.mark.parametrize(
    ("budget_ms", "completed", "steps"), [(0, 0, 0), (11, 2, 0), (21, 4, 0), (29, 4, 2), (99, 4, 3)]
)
def test_objects_come_before_steps_and_the_budget_holds(timed, clock, budget_ms, completed, steps):
    cluster, start = cluster_of(can()), clock.ms
    results = timed.complete([cluster] * 4, steps=3, budget_ms=budget_ms)
    assert clock.ms - start <= budget_ms
    assert [r.status for r in results] == ["completed"] * completed + ["out_of_time"] * (
        4 - completed
    )
    assert max(r.steps for r in results) == steps
    for late in results[completed:]:
        np.testing.assert_array_equal(late.points, cluster.points)


def test_time_is_kept_for_passing_the_rest_through(clock):
    clock.charge(completer_module, "as_measured", 1)
    completer = Completer.load(device="cpu")
    completer.warm_up()
    clusters, start = [cluster_of(can())] * 30, clock.ms
    results = completer.complete(clusters, budget_ms=51)
    assert clock.ms - start <= 51
    assert sum(r.status == "completed" for r in results) == 5


def test_priority_goes_first_and_then_the_nearest(timed):
    far = {"sensor_origin": 3 * SENSOR}
    clusters = [cluster_of(can(), **far), cluster_of(can()), cluster_of(can(), **far, priority=1)]
    for budget_ms, expected in [(6, [False, False, True]), (11, [False, True, True])]:
        assert [r.status == "completed" for r in timed.complete(clusters, 0, budget_ms)] == expected


def test_it_recovers_from_a_stall(timed, clock):
    clock.slowness = 100
    timed.complete([cluster_of(can())])
    clock.slowness = 1
    steps = [timed.complete([cluster_of(can())], 3, budget_ms=12)[0].steps for _ in range(30)]
    assert (steps[0], steps[-1]) == (0, 3)


def test_a_frames_budget_runs_from_its_arrival(clock):
    frames = pipeline.Pipeline(Settings(budget_ms=50, device="cpu", threads=1))
    frames.warm_up()
    frame = Frame(cluster_of(can()).points - SENSOR)
    for waited_ms, status in [(0, "completed"), (48, "out_of_time")]:
        (item,) = frames.process(frame, arrival=(clock.ms - waited_ms) / 1000).objects
        assert item.completion.status == status
