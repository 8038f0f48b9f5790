"""A shard of training views: specimens, their true surfaces, and how sensors saw them."""

from collections.abc import Sequence
from itertools import islice
from typing import Any

import numpy as np
import numpy.typing as npt
from numpy.random import Generator

from pointmac_ros.completion.preprocess import clean, sample_evenly
from pointmac_ros.errors import InputError
from pointmac_ros.geometry.shapes import Shape
from pointmac_ros.simulation.lone_views import MOST_LOOKS, gathered_view
from pointmac_ros.simulation.procedural import procedural_shape
from pointmac_ros.simulation.raycasting import RayCaster
from pointmac_ros.simulation.specimens import Specimen

VIEW_POINTS = 512
SURFACE_POINTS = 2048
VIEWS_PER_SPECIMEN = 12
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
            specimen = specimen_of(procedural_shape(rng), rng)
        else:
            specimen = specimen_of(meshes[int(rng.integers(len(meshes)))], rng).varied(rng, exact)
        if (row := _views_of(specimen, rng)) is not None:
            rows.append(row)
        if len(rows) == specimens:
            return {key: np.stack([row[key] for row in rows]) for key in rows[0]}
    raise InputError("the meshes are too small or thin for a sensor to see; is --units right?")


def _views_of(specimen: Specimen, rng: Generator) -> Shard | None:
    """None for a shape that sensors can hardly see."""
    shape = specimen.shape
    looks = filter(None, (gathered_view(shape, rng) for _ in range(3 * VIEWS_PER_SPECIMEN)))
    views = [sample_evenly(clean(v, 4096), VIEW_POINTS) for v in islice(looks, VIEWS_PER_SPECIMEN)]
    if len(views) < VIEWS_PER_SPECIMEN:
        return None
    origins = [np.unique(view.viewpoints, axis=0, return_inverse=True) for view in views]
    poses = np.array([np.resize(places, (MOST_LOOKS, 3)) for places, _ in origins])
    (points, normals), scale = specimen.surface(), shape.diagonal
    return {
        "scale": np.array(scale, np.float32),
        "surface": np.c_[points / scale, normals].astype(np.float16),
        "points": (np.array([view.points for view in views]) / scale).astype(np.float16),
        "poses": (poses / scale).astype(np.float32),
        "pose_of": np.array([which.ravel() for _, which in origins], np.uint8),
    }


def specimen_of(shape: Shape, rng: Generator) -> Specimen:
    return Specimen(shape, RayCaster([shape]).outer_surface(shape, SURFACE_POINTS, rng), np.eye(4))
