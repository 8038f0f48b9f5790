"""How steady a live scene is, how soon a change shows, and what further views add."""

import itertools
import math
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from pointmac_ros.bench.streams import RATE, Shot, in_bin, on_table, shots, things, viewpoint
from pointmac_ros.bench.studies import Row
from pointmac_ros.bench.timing import in_turns, timed
from pointmac_ros.completion.completer import Completer
from pointmac_ros.completion.result import Status
from pointmac_ros.geometry.arrays import Floats
from pointmac_ros.geometry.search import distances_to
from pointmac_ros.geometry.shapes import Shape
from pointmac_ros.parts.part import even_rows
from pointmac_ros.pipeline.frame import FrameObject
from pointmac_ros.pipeline.pipeline import Pipeline
from pointmac_ros.pipeline.settings import Settings
from pointmac_ros.simulation.procedural import cuboid

_SETTLING = 2 * RATE  # frames


class Seen(NamedTuple):
    label: int | None
    id: int
    whole: bool
    size: Sequence[float]


Reply = tuple[float, list[Seen]] | None
"""The seconds that a frame took, and its objects. None if it was skipped."""
Player = Callable[[Sequence[Shot]], list[Reply]]
"""Plays the shots at `RATE` to a pipeline that has the default settings."""


def steadiness(frames: int, play: Player) -> Iterator[Row]:
    rng = np.random.default_rng(0)
    scenes = {
        "8 on a table": (on_table(8, rng), viewpoint(0)),
        "15 in a bin": (in_bin(rng), viewpoint(0, 75, 0.7)),
    }
    for name, (shapes, pose) in scenes.items():
        replies = play(shots(shapes, pose, _SETTLING + frames, rng))
        answered = [reply for reply in replies[_SETTLING:] if reply]
        objects = [item for _, seen in answered for item in seen]
        sizes = _by_label(answered, lambda item: sorted(item.size))
        jitters = [np.ptp(np.quantile(each, [0.05, 0.95], axis=0), axis=0).max() for each in sizes]
        yield {
            "scene": name,
            "answered %": 100 * len(answered) / frames,
            "whole %": 100 * float(np.mean([item.whole for item in objects])),
            "p99 / budget": float(np.quantile([seconds for seconds, _ in answered], 0.99))
            / (Settings.budget_ms / 1000),
            "worst jitter mm": 1000 * float(max(jitters)),
            "id switches": _switches([reply for reply in replies if reply]),
        }


def live(completer: Completer, frames: int) -> Iterator[Row]:
    """VGA frames at 10 Hz with bleeding masks and the default budget, after the second second."""
    yield from steadiness(frames, partial(_play, completer))


def frame_cost(completer: Completer, frames: int) -> Iterator[Row]:
    """A VGA frame of eight objects: passed through, completed with no steps, and kept."""
    rng = np.random.default_rng(0)
    stream = shots(on_table(8, rng), viewpoint(0), 10, rng)
    pipelines = {
        "passed through": _pipeline(completer, budget_ms=1e-3, tracking=False),
        "cold": _pipeline(completer, budget_ms=0, steps=0, tracking=False),
        "steady": _pipeline(completer, budget_ms=0, steps=0),
    }
    indices = itertools.count()

    def next_frame(pipeline: Pipeline) -> None:
        index = next(indices)
        pipeline.complete(stream[index % len(stream)].frame(pipeline.tracker.now.stamp * RATE + 1))

    for _ in range(_SETTLING):
        next_frame(pipelines["steady"])
    latencies = in_turns(
        {n: (partial(timed, partial(next_frame, p)), frames) for n, p in pipelines.items()}
    )
    for name, latency in latencies.items():
        yield {
            "frame": name,
            "p50 ms": latency.p50_ms,
            "× cold": latency.p50_ms / latencies["cold"].p50_ms,
        }


def changes(completer: Completer, frames: int) -> Iterator[Row]:
    """What tracking gains, and how soon it follows a change. Masks bleed."""
    rng = np.random.default_rng(0)
    shapes = on_table(8, rng)
    orbit = [shots(shapes, viewpoint(3 * step, 50), 1, rng)[0] for step in range(min(frames, 120))]
    pipeline = _pipeline(completer, budget_ms=0)
    replies = [
        (0.0, _seen(pipeline.complete(shot.frame(index)))) for index, shot in enumerate(orbit)
    ]
    yield {"measure": "id switches in an orbit", "value": _switches(replies)}

    carton = cuboid(0.1, 0.1, 0.18)
    after = {
        "moved": [carton.moved([0.02, 0.05, 0])],
        "swapped": [cuboid(0.1, 0.1, 0.15)],
        "removed": [],
    }
    for name, new in after.items():
        yield {
            "measure": f"frames until a {name} object is right",
            "value": _frames_to_follow(completer, carton, new, rng),
        }

    one, four, floor = np.mean(
        [_hidden_errors(completer, s, rng) for s in things(min(frames, 12), 0.2, rng)], 0
    )
    yield {"measure": "hidden side from one view, mm", "value": 1000 * one}
    yield {"measure": "from four, over that", "value": four / one}
    yield {"measure": "of as many true points, over that", "value": floor / one}

    grid = np.mgrid[-0.36:0.36:10j, -0.45:0.45:10j, 0:1].reshape(3, -1).T
    crowd = [shape.moved(place) for shape, place in zip(things(100, 0.07, rng), grid, strict=True)]
    stream = shots(crowd, viewpoint(0, 70, 1.1), RATE, rng) * min(frames // 5 + 1, 15)
    played = enumerate(_play(completer, stream))
    whole = (n / RATE + r[0] for n, r in played if r and all(item.whole for item in r[1]))
    yield {"measure": "seconds until 100 objects are whole", "value": next(whole, math.inf)}


def _pipeline(completer: Completer, **settings: Any) -> Pipeline:
    return Pipeline(Settings(threads=0, **settings), completer=completer)


def _play(completer: Completer, stream: Sequence[Shot]) -> list[Reply]:
    """As the node does, it skips a frame for a newer one."""
    pipeline = _pipeline(completer)
    pipeline.warm_up()
    start = time.monotonic()
    replies: list[Reply] = []
    for index, shot in enumerate(stream):
        arrival = start + index / RATE
        time.sleep(max(arrival - time.monotonic(), 0))
        if time.monotonic() > arrival + 1 / RATE:
            replies.append(None)
            continue
        objects = pipeline.complete(shot.frame(index, located=False), arrival=arrival)
        replies.append((time.monotonic() - arrival, _seen(objects)))
    return replies


def _seen(objects: Sequence[FrameObject]) -> list[Seen]:
    return [
        Seen(o.label, o.id, o.completion.status is Status.COMPLETED, o.completion.box.size.tolist())
        for o in objects
    ]


def _by_label(
    replies: Sequence[tuple[float, list[Seen]]], value: Callable[[Seen], Any]
) -> list[list[Any]]:
    found = defaultdict(list)
    for _, objects in replies:
        for item in objects:
            found[item.label].append(value(item))
    return list(found.values())


def _switches(replies: Sequence[tuple[float, list[Seen]]]) -> int:
    return sum(a != b for ids in _by_label(replies, lambda item: item.id) for a, b in pairwise(ids))


def _frames_to_follow(
    completer: Completer, old: Shape, new: list[Shape], rng: np.random.Generator
) -> float:
    """After four views of the old one. Right is no point marked as measured a centimetre off."""
    pipeline = _pipeline(completer, budget_ms=0)
    stream = [shot for n in range(4) for shot in shots([old], viewpoint(90 * n), 5, rng)]
    for index, shot in enumerate([*stream, *shots(new, viewpoint(270), 10, rng)]):
        results = [item.completion for item in pipeline.complete(shot.frame(index))]
        if index >= len(stream) and len(results) == len(new) == len(pipeline.tracker.tracks):
            measured = (shot.pose.apply(result.points[result.observed]) for result in results)
            off = (
                distances_to(points, shape.sample(20_000, rng)[0]) > 0.01
                for points, shape in zip(measured, new, strict=True)
            )
            if all(each.mean() < 0.02 for each in off):
                return index + 1 - len(stream)
    return math.inf


def _hidden_errors(completer: Completer, shape: Shape, rng: np.random.Generator) -> list[float]:
    """Chamfer distances on the side that the first view hides.

    They are after one view, after four, and of even samples of the truth, which none can beat.
    """
    pipeline, answers = _pipeline(completer, budget_ms=0), []
    whole, _ = shape.sample(100_000, rng)
    truth = whole[whole[:, 2] > 0.005]  # no view shows the underside
    stream = [shot for n in range(4) for shot in shots([shape], viewpoint(90 * n, 35, 0.6), 6, rng)]
    first = stream[0].frame(0).free_space
    assert first is not None

    def hidden(points: Floats) -> Floats:
        occluded = first.clearance(stream[0].pose.inverse().apply(points)) < 0
        return points[occluded & (points[:, 2] > 0.005)]

    def error(points: Floats) -> float:
        there, back = distances_to(hidden(points), truth), distances_to(hidden(truth[::20]), points)
        return float(there.mean() + back.mean()) / 2

    for index, shot in enumerate(stream):
        (item,) = pipeline.complete(shot.frame(index))
        if index in (5, len(stream) - 1):
            answers.append(shot.pose.apply(item.completion.points))
    other, _ = shape.sample(20_000, rng)
    return [*map(error, answers), error(other[even_rows(other, len(answers[1]))])]
