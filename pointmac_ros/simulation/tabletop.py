"""The demo's scene: a crowded table, a noisy depth camera, and masks that bleed."""

from typing import NamedTuple

import numpy as np

from pointmac_ros.geometry.arrays import Floats
from pointmac_ros.geometry.depth_image import Camera
from pointmac_ros.geometry.poses import looking_at
from pointmac_ros.pipeline.frame import Frame
from pointmac_ros.simulation.faults import DepthFaults, bleeding_masks, measured_depth
from pointmac_ros.simulation.procedural import cuboid, upright_shape
from pointmac_ros.simulation.raycasting import RayCaster
from pointmac_ros.simulation.rendering import render
from pointmac_ros.simulation.scenes import fixture_shapes, spread, table

_DIAGONALS = {"mug": 0.16, "bottle": 0.24, "can": 0.15, "produce": 0.13, "box": 0.24, "bowl": 0.22}
_CAMERA, _SIZE = Camera(600.0, 600.0, 319.5, 239.5), (480, 640)
_FAULTS = DepthFaults(shadow=3, dropout=0.02)


class Tabletop(NamedTuple):
    frame: Frame
    names: dict[int, str]
    surfaces: dict[int, Floats]
    """By label: samples of each object's whole surface, in the optical frame."""


def simulate_tabletop(seed: int) -> Tabletop:
    """Eight new objects, which no training run has seen. A tin lies on a flat carton."""
    rng = np.random.default_rng([seed, 0x7AB1E])
    drawn = {family: upright_shape(family, rng) for family in _DIAGONALS}
    shapes = [
        shape.scaled(np.full(3, _DIAGONALS[n] / shape.diagonal)) for n, shape in drawn.items()
    ]
    shapes.insert(0, cuboid(0.13, 0.1, 0.04))
    poses = spread(shapes, rng)
    shapes.append(
        cuboid(0.05, 0.05, 0.1, power=2).turned("y", np.pi / 2).resting().moved([0, 0, 0.04])
    )
    view = looking_at(np.array([0, 0, 0.05]), np.array([-0.65, -0.05, 0.65]))
    objects = [shape.placed(pose) for shape, pose in zip(shapes, [*poses, poses[0]], strict=True)]

    exact = render([*objects, *fixture_shapes([table(0.6)])], view, _CAMERA, _SIZE)
    masks = bleeding_masks(np.where(exact.shapes < len(objects), exact.shapes + 1, 0), rng)
    surfaces = (RayCaster([shape]).outer_surface(shape, 4096, rng)[:, :3] for shape in objects)
    return Tabletop(
        Frame.from_depth(measured_depth(exact, _FAULTS, rng), _CAMERA.matrix, masks),
        dict(enumerate(["carton", *_DIAGONALS, "tin"], 1)),
        dict(enumerate(map(view.inverse().apply, surfaces), 1)),
    )
