"""Five objects that stand apart on a table, as a labelled cloud with its ground truth."""

from dataclasses import dataclass

import numpy as np

from pointmac_ros.geometry.arrays import Floats, unit
from pointmac_ros.pipeline.frame import Frame
from pointmac_ros.simulation.procedural import cuboid, upright_shape
from pointmac_ros.simulation.raycasting import RayCaster

_PLACES = {
    "box": (0.2, 0.1),
    "bottle": (0.06, -0.16),
    "can": (-0.06, 0.15),
    "mug": (-0.15, -0.06),
    "bowl": (-0.34, 0.1),
}
_SIZES = {"box": 0.25, "bottle": 0.25, "can": 0.16, "mug": 0.18, "bowl": 0.22}  # diagonals
_CAMERA = np.array([-0.95, -0.05, 0.5])
_NOISE = 0.001


@dataclass(frozen=True)
class Tabletop:
    """In a level frame, z up, with its origin at the camera."""

    frame: Frame
    surfaces: dict[int, Floats]
    """By label: samples of each object's whole surface."""


def simulate_tabletop(seed: int) -> Tabletop:
    """Five new objects, which no training run has seen, in one depth image."""
    rng = np.random.default_rng([seed, 0x7AB1E])
    objects = []
    for family, place in _PLACES.items():
        shape = upright_shape(family, rng)
        shape = shape.scaled(np.full(3, _SIZES[family] / shape.diagonal))
        objects.append(shape.turned("z", rng.uniform(0, 2 * np.pi)).moved([*place, 0] - _CAMERA))
    table = cuboid(1.1, 0.8, 0.02).moved([0, 0, -0.02] - _CAMERA)

    forward, left = unit([-0.05, 0, 0.05] - _CAMERA), np.array([0, 1, 0])
    across, above = np.mgrid[-0.45:0.45:400j, -0.34:0.34:300j].reshape(2, -1, 1)
    rays = unit(forward + across * left + above * np.cross(forward, left))
    ranges, normals, labels = RayCaster([table, *objects]).cast(np.zeros(3), rays)
    seen = np.isfinite(ranges) & (np.abs((normals * rays).sum(1)) > 0.15)
    points = rays[seen] * (ranges[seen] + rng.normal(0, _NOISE, seen.sum()))[:, None]
    return Tabletop(
        Frame(points, labels[seen].astype(np.int64), up=np.array([0.0, 0, 1])),
        {n: RayCaster([s]).outer_surface(s, 4096, rng)[:, :3] for n, s in enumerate(objects, 1)},
    )
