"""A shard of training views: specimens, their true surfaces, and how sensors saw them."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import numpy.typing as npt
from numpy.random import Generator

from pointmac_ros.completion.admission import Sighting, clean, sample_evenly
from pointmac_ros.errors import InputError
from pointmac_ros.geometry.arrays import Floats, Ints, lengths
from pointmac_ros.training.simulator.procedural import procedural_shape
from pointmac_ros.training.simulator.raycasting import RayCaster
from pointmac_ros.training.simulator.sensors import depth_view, lidar_view
from pointmac_ros.training.simulator.shapes import Shape, vary

VIEW_POINTS = 512
SURFACE_POINTS = 2048
VIEWS_PER_SPECIMEN = 12
_MOST_POSES = 3
_FEWEST_POINTS = 12
_MOST_TRIES = 50

Shard = dict[str, npt.NDArray[Any]]
"""For S specimens of V views. Lengths are in each specimen's `scale`, which makes float16 enough.

scale    (S,)            metres
surface  (S, 2048, 6)    even samples of the true surface: position and outward normal
points   (S, V, 512, 3)  what the network sees, in farthest-point order
poses    (S, V, 3, 3)    sensor positions
pose_of  (S, V, 512)     which of them measured each point
"""


def simulate_shard(
    meshes: Sequence[Shape], procedural_share: float, specimens: int, rng: Generator, exact: bool
) -> Shard:
    rows: list[Shard] = []
    for _ in range(_MOST_TRIES * specimens):
        if not meshes or rng.random() < procedural_share:
            shape = procedural_shape(rng)
        else:
            shape = vary(meshes[int(rng.integers(len(meshes)))], rng, exact)
        if (row := _specimen(shape, rng)) is not None:
            rows.append(row)
        if len(rows) == specimens:
            return {key: np.stack([row[key] for row in rows]) for key in rows[0]}
    raise InputError("the meshes are too small or thin for a sensor to see; is --units right?")


def _specimen(shape: Shape, rng: Generator) -> Shard | None:
    """None for a shape that sensors can hardly see."""
    caster, scale = RayCaster([shape]), shape.diagonal
    lidar_share = np.interp(scale, [0.3, 1, 2, 3.5], [0, 0.15, 0.35, 0.9])
    views = []
    for _ in range(3 * VIEWS_PER_SPECIMEN):
        sensor = lidar_view if rng.random() < lidar_share else depth_view
        if (view := _view(partial(sensor, shape, caster, rng), rng)) is not None:
            views.append(view)
        if len(views) == VIEWS_PER_SPECIMEN:
            points, poses, pose_of = map(np.stack, zip(*views, strict=True))
            surface = caster.outer_surface(shape, SURFACE_POINTS, rng) / np.repeat([scale, 1], 3)
            return {
                "scale": np.array(scale, np.float32),
                "surface": surface.astype(np.float16),
                "points": (points / scale).astype(np.float16),
                "poses": (poses / scale).astype(np.float32),
                "pose_of": pose_of.astype(np.uint8),
            }
    return None


def _view(
    look: Callable[[], tuple[Floats, Floats]], rng: Generator
) -> tuple[Floats, Floats, Ints] | None:
    """One look, or now and then a few gathered, cleaned exactly as the completer cleans them."""
    count = rng.integers(2, _MOST_POSES + 1) if rng.random() < 0.1 else 1
    looks = [look(), *(_misplaced(*look(), rng) for _ in range(count - 1))]
    points = np.concatenate([points for points, _ in looks])
    origins = np.concatenate([np.broadcast_to(origin, points.shape) for points, origin in looks])
    if len(points) < _FEWEST_POINTS:
        return None
    sighting = Sighting(points, origins, np.array([0.0, 0, 1]), None)
    sample = sample_evenly(clean(sighting, limit=4096), VIEW_POINTS)
    poses = np.resize([origin for _, origin in looks], (_MOST_POSES, 3))
    pose_of = (np.asarray(sample.origins)[:, None] == poses).all(-1).argmax(1)
    return sample.points, poses, pose_of


def _misplaced(points: Floats, origin: Floats, rng: Generator) -> tuple[Floats, Floats]:
    """A further look, which a robot's localisation never puts in quite the right place."""
    error = rng.uniform(0, 0.004) * lengths(origin) * rng.normal(size=3)
    return points + error, origin + error
