"""What one orbit teaches: single views of an object in new poses, with and without that part."""

from collections.abc import Iterator
from statistics import fmean
from tempfile import TemporaryDirectory

import numpy as np
from numpy.random import Generator

from pointmac_ros.bench.streams import Shot, shots, viewpoint
from pointmac_ros.bench.studies import Row
from pointmac_ros.completion.completer import Completer
from pointmac_ros.geometry.search import distances_to
from pointmac_ros.geometry.shapes import Shape
from pointmac_ros.pipeline.frame import FrameObject
from pointmac_ros.pipeline.pipeline import Pipeline
from pointmac_ros.pipeline.recogniser import Recogniser
from pointmac_ros.pipeline.settings import Settings
from pointmac_ros.simulation.procedural import upright_shape

_FAMILIES = ("box", "can", "bottle", "produce", "tool", "bracket")
_ORBIT_FRAMES, _LATER_VIEWS = 36, 4


def learning(completer: Completer, frames: int) -> Iterator[Row]:
    """One orbit, then single views of the object upright or on its side. Masks bleed."""
    rng = np.random.default_rng(0)
    plain = Pipeline(Settings(budget_ms=0, threads=0, tracking=False), completer=completer)
    poses: dict[str, list[tuple[float, float, bool]]] = {"upright": [], "on its side": []}
    for number in range(min(frames, 24)):
        shape = upright_shape(_FAMILIES[number % len(_FAMILIES)], rng)
        shape = shape.scaled(np.full(3, 0.2 / shape.diagonal))
        taught = Pipeline(plain.settings, None, completer, _after_orbit(completer, shape, rng))
        for tilt, rows in zip((0, np.pi / 2), poses.values(), strict=True):
            for _ in range(_LATER_VIEWS // 2):
                placed = shape.turned("zxz", [np.pi / 2 * rng.integers(4), tilt, 0]).resting()
                (shot,) = shots([placed], viewpoint(rng.uniform(0, 360), 40, 0.6), 1, rng)
                (before,), (after,) = (p.complete(shot.frame(0)) for p in (plain, taught))
                without, learned = (_error(item, shot, placed, rng) for item in (before, after))
                rows.append((without, learned, after.part is not None))
    for pose, rows in poses.items():
        without, learned, named = map(fmean, zip(*rows, strict=True))
        yield {
            "pose": pose,
            "views": len(rows),
            "named %": 100 * named,
            "network mm": 1000 * without,
            "learned mm": 1000 * learned,
            "× network": learned / without,
        }


def _after_orbit(completer: Completer, shape: Shape, rng: Generator) -> Recogniser:
    """With what was saved, as after a restart."""
    with TemporaryDirectory() as folder:
        settings = Settings(budget_ms=0, threads=0, parts=folder, learn_parts=True)
        with Pipeline(settings, completer=completer) as pipeline:
            for index, bearing in enumerate(np.linspace(0, 360, _ORBIT_FRAMES)):
                (shot,) = shots([shape], viewpoint(bearing, 40, 0.6), 1, rng)
                pipeline.complete(shot.frame(index))
        return Recogniser.load(settings)


def _error(item: FrameObject, shot: Shot, shape: Shape, rng: Generator) -> float:
    """Chamfer-L1."""
    points, (truth, _) = shot.pose.apply(item.completion.points), shape.sample(16_384, rng)
    return float(distances_to(points, truth).mean() + distances_to(truth, points).mean()) / 2
