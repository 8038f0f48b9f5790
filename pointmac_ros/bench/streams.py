"""Scenes as a VGA depth camera streams them, with new noise and new masks in each frame."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator

from pointmac_ros.geometry.arrays import Floats, Ints
from pointmac_ros.geometry.depth_image import Camera
from pointmac_ros.geometry.poses import Pose, looking_at
from pointmac_ros.geometry.shapes import Shape
from pointmac_ros.pipeline.frame import Frame
from pointmac_ros.simulation.faults import DepthFaults, bleeding_masks, measured_depth
from pointmac_ros.simulation.lone_views import direction
from pointmac_ros.simulation.procedural import upright_shape
from pointmac_ros.simulation.rendering import render
from pointmac_ros.simulation.scenes import fixture_shapes, spread, table

CAMERA, SIZE, RATE = Camera(600.0, 600.0, 319.5, 239.5), (480, 640), 10
_FAMILIES = ("box", "can", "bottle", "produce")


class Shot(NamedTuple):
    depth: Floats
    mask: Ints
    """0 for the background, and the shapes from 1."""
    pose: Pose
    """From the camera to the scene, whose z is up from the table."""

    def frame(self, index: float, located: bool = True) -> Frame:
        hints: dict[str, Any] = (
            {"up": self.pose.rotation[2], "pose": self.pose.matrix} if located else {}
        )
        return Frame.from_depth(self.depth, CAMERA.matrix, self.mask, stamp=index / RATE, **hints)


def things(count: int, size: float, rng: Generator) -> list[Shape]:
    """Household shapes of about that diagonal, each at rest on the origin."""
    shapes = [upright_shape(_FAMILIES[n % len(_FAMILIES)], rng) for n in range(count)]
    return [s.scaled(np.full(3, size * rng.uniform(0.8, 1.1) / s.diagonal)) for s in shapes]


def on_table(count: int, rng: Generator, size: float = 0.17) -> list[Shape]:
    shapes = things(count, size, rng)
    return [shape.placed(pose) for shape, pose in zip(shapes, spread(shapes, rng), strict=True)]


def in_bin(rng: Generator) -> list[Shape]:
    """Nine lie on the floor, and six across them."""
    places = [(x, y, 0.0) for x in (-0.11, 0, 0.11) for y in (-0.11, 0, 0.11)]
    places += [(x, y, 0.045) for x in (-0.06, 0.06) for y in (-0.13, 0, 0.13)]
    lying = [
        s.turned("xz", [np.pi / 2, rng.uniform(0, 6)]).resting() for s in things(15, 0.12, rng)
    ]
    return [shape.moved(place) for shape, place in zip(lying, places, strict=True)]


def viewpoint(bearing: float, elevation: float = 40, distance: float = 0.85) -> Pose:
    """Angles are in degrees."""
    target = np.array([0, 0, 0.05])
    return looking_at(target, target + distance * direction(*np.radians([elevation, bearing])))


def shots(
    shapes: Sequence[Shape], pose: Pose, count: int, rng: Generator, bleed: bool = True
) -> list[Shot]:
    exact = render([*shapes, *fixture_shapes([table(1.5)])], pose, CAMERA, SIZE)
    labels = np.where(exact.shapes < len(shapes), exact.shapes + 1, 0).astype(np.int64)
    masks = (bleeding_masks(labels, rng) if bleed else labels for _ in range(count))
    return [
        Shot(measured_depth(exact, DepthFaults(), rng), mask.astype(np.uint8), pose)
        for mask in masks
    ]
