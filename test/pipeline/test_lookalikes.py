"""Objects of one frame that lend each other their shapes, as evidence for the steps."""

from dataclasses import replace

import numpy as np
import pytest
from scans import mean_distance
from stage import CARTON, CONE, LYING, STANDING, pipeline_with, shoot, surface_of

from pointmac_ros.completion import jobs
from pointmac_ros.simulation.procedural import cuboid


def error(item, shot, shape=LYING):
    points, truth = shot.pose.apply(item.completion.points), surface_of(shape)
    return (mean_distance(points, truth) + mean_distance(truth, points)) / 2


@pytest.fixture(scope="module")
def shot():
    return shoot([STANDING, LYING])


@pytest.fixture(scope="module")
def unadapted(shot):
    return pipeline_with(steps=0, tracking=False).complete(shot.frame())


@pytest.mark.parametrize("tracking", [False, True])
def test_by_default_only_the_less_certain_twin_takes_steps_and_it_gains(shot, unadapted, tracking):
    standing, lying = pipeline_with(steps=-1, tracking=tracking).complete(shot.frame())
    assert (standing.completion.steps, lying.completion.steps) == (0, 3)
    assert error(lying, shot) < 0.85 * error(unadapted[1], shot)
    np.testing.assert_allclose(
        standing.completion.points, unadapted[0].completion.points, atol=1e-9
    )
    before, after = (o.completion.points[o.completion.observed] for o in (unadapted[1], lying))
    np.testing.assert_allclose(after, before, atol=1e-9)


def test_the_gain_is_the_twins_doing(shot, unadapted):
    pipeline, beside_another = (
        pipeline_with(steps=3, tracking=False),
        shoot([CARTON.moved([0, -0.14, 0]), LYING]),
    )
    carton, lying = pipeline.complete(beside_another.frame())
    assert (carton.completion.steps, lying.completion.steps) == (3, 3)
    assert error(pipeline.complete(shot.frame())[1], shot) < 0.85 * error(lying, beside_another)


@pytest.mark.parametrize(
    "other", [CONE.scaled([1.5] * 3), cuboid(0.08, 0.08, 0.12)], ids=["larger", "angular"]
)
def test_an_object_of_another_size_or_shape_is_no_evidence(other):
    frame = shoot([other.moved([0, -0.14, 0]), LYING]).frame()
    assert [o.completion.steps for o in pipeline_with(steps=-1).complete(frame)] == [0, 0]


def test_the_adapted_shape_outlasts_its_twin_and_a_moving_sensor(shot, unadapted):
    pipeline = pipeline_with(steps=-1)
    pipeline.complete(shot.frame())
    for step in range(1, 9):
        later = shoot([LYING], bearing=step / 2, seed=step)
        (lying,) = pipeline.complete(later.frame(step / 10))
        assert (lying.id, lying.completion.steps) == (2, 3)
        assert error(lying, later) < 0.9 * error(unadapted[1], shot)


def test_a_twin_that_comes_later_is_evidence_too(shot, unadapted):
    pipeline = pipeline_with(steps=-1)
    for step in range(8):
        pipeline.complete(shoot([LYING], seed=step).frame(step / 10))
    _, lying = sorted(pipeline.complete(shot.frame(0.8)), key=lambda item: item.label)
    assert lying.id == 1
    assert error(lying, shot) < 0.85 * error(unadapted[1], shot)


def test_steps_that_a_frame_has_no_time_for_are_taken_in_the_next(shot, unadapted):
    pipeline = pipeline_with(steps=0)
    pipeline.complete(shot.frame())
    usual = replace(pipeline.settings, steps=-1)
    late = pipeline.complete(shot.frame(0.1), arrival=0, settings=replace(usual, budget_ms=100))
    assert [(o.completion.status, o.completion.steps) for o in late] == 2 * [("completed", 0)]
    _, lying = pipeline.complete(shot.frame(0.2), settings=usual)
    assert error(lying, shot) < 0.85 * error(unadapted[1], shot)


def test_a_reference_that_spoils_the_fit_is_dropped_and_the_shape_stays(shot, monkeypatch):
    real = jobs.join_surface
    monkeypatch.setattr(
        jobs, "join_surface", lambda c, *rest: real(c, *rest) if c.reference is None else None
    )
    pipeline = pipeline_with(steps=-1)
    for step in range(6):
        objects = pipeline.complete(shot.frame(step / 10))
        assert [(o.completion.status, o.completion.steps) for o in objects] == 2 * [
            ("completed", 0)
        ]
