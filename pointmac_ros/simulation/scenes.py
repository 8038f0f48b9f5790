"""Cluttered scenes: tables, stacks, shelves, bins and rooms, settled by a physics engine."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from pointmac_ros.geometry.arrays import Floats, lengths
from pointmac_ros.geometry.poses import Pose, looking_at, rotation_about, rotation_of
from pointmac_ros.geometry.shapes import Shape
from pointmac_ros.simulation.lone_views import direction
from pointmac_ros.simulation.physics import Slab, settle
from pointmac_ros.simulation.procedural import slab
from pointmac_ros.simulation.specimens import Specimen

KINDS = {"table": 0.4, "stack": 0.1, "shelf": 0.07, "bin": 0.15, "identical": 0.18, "room": 0.1}
"""Each kind of scene, and its share. `identical` is a bin of one part."""

_ELEVATIONS = {"shelf": (0, 25), "bin": (50, 90), "identical": (45, 90), "room": (5, 40)}
_UP = np.array([0.0, 0, 1])


class Scene(NamedTuple):
    """z is up, and the support is z = 0."""

    kind: str
    objects: list[Specimen]
    fixtures: list[Slab]

    def shapes(self) -> list[Shape]:
        return [*(item.shape for item in self.objects), *fixture_shapes(self.fixtures)]

    def random_viewpoint(self, rng: Generator) -> Pose:
        """From a camera's optical frame to the scene's."""
        steep = self.kind not in _ELEVATIONS and rng.random() < 0.25
        elevation = rng.uniform(*_ELEVATIONS.get(self.kind, (55, 90) if steep else (10, 55)))
        bearing = rng.uniform(-0.6, 0.6) if self.kind == "shelf" else rng.uniform(0, 2 * np.pi)
        distance = rng.uniform(2, 4.5) if self.kind == "room" else rng.uniform(0.4, 1.3)
        middles = np.array([item.matrix[:3, 3] for item in self.objects])
        target = (middles.mean(0) + rng.choice(middles)) / 2 + 0.05 * distance * _UP
        pose = looking_at(target, target + distance * direction(np.radians(elevation), bearing))
        return pose @ Pose(rotation_about(_UP, rng.normal(0, 0.1)))


def fixture_shapes(fixtures: Sequence[Slab]) -> list[Shape]:
    return [_CUBE.scaled(high - low).moved(low) for low, high in fixtures]


_CUBE = slab([0, 0, 0], [1, 1, 1])


def arrange(kind: str, draw: Callable[[], Specimen], rng: Generator) -> Scene:
    """`draw` gives objects that rest on the origin. Those that fall off are left out."""
    binned = kind in ("bin", "identical")
    count = (
        rng.integers(8, 20)
        if binned
        else rng.integers(3, 7)
        if kind == "room"
        else rng.integers(4, 11)
    )
    objects = [draw()] * count if kind == "identical" else [draw() for _ in range(count)]
    shapes = [item.shape for item in objects]
    if binned:
        poses, fixtures = heap(shapes, rng)
    else:
        poses = spread(shapes, rng, stacked=kind == "stack")
        fixtures = _furniture(kind, shapes, poses, rng)
    if kind != "room":
        poses = settle(shapes, poses, fixtures, kind in ("table", "shelf") and rng.random() < 0.7)
    placed = [
        item.mapped(pose.rotation, pose.translation)
        for item, pose in zip(objects, poses, strict=True)
        if pose.translation[2] > -0.02 and lengths(pose.translation) < 10
    ]
    return Scene(kind, placed, fixtures)


def spread(shapes: Sequence[Shape], rng: Generator, stacked: bool = False) -> list[Pose]:
    """Side by side, each as near the middle as there is room for, or else on an earlier one."""
    poses: list[Pose] = []
    radii = [float(lengths(shape.vertices[:, :2]).max()) for shape in shapes]
    tops: dict[int, float] = {}
    for n, shape in enumerate(shapes):
        turn = rotation_about(_UP, rng.uniform(0, 2 * np.pi))
        if stacked and tops and rng.random() < 0.5:
            below = int(rng.choice(list(tops)))
            place = np.append(poses[below].translation[:2], tops.pop(below) + 0.002)
        else:
            place = _free_place(radii[n], [pose.translation for pose in poses], radii[:n], rng)
        tops[n] = place[2] + shape.extent[2]
        poses.append(Pose(turn, place))
    return poses


def heap(shapes: Sequence[Shape], rng: Generator, room: float = 1) -> tuple[list[Pose], list[Slab]]:
    """Poses from which the shapes fall into a bin, and that bin on its table.

    It is just large enough, and then `room` times as long and as wide.
    """
    size = max(shape.diagonal for shape in shapes)
    footprint = sum(shape.diagonal**2 for shape in shapes) * rng.uniform(0.2, 0.5)
    x, y = room * np.maximum(np.sqrt(footprint) / 2 * np.array([1.15, 0.87]), 0.65 * size)
    poses: list[Pose] = []
    balls: list[tuple[Floats, float]] = []
    for shape in shapes:
        radius, turn = shape.diagonal / 2, rotation_of(rng.normal(size=4))
        centre = np.append(rng.uniform(-1, 1, 2) * (np.array([x, y]) - radius), radius)
        while any(lengths(centre - other) < 0.8 * (radius + reach) for other, reach in balls):
            centre[2] += radius / 4
        balls.append((centre, radius))
        poses.append(Pose(turn, centre - turn[:, 2] * shape.extent[2] / 2))
    height, wall = rng.uniform(0.5, 1.1) * min(x / room, y / room, 0.18), 0.012
    walls = [
        _slab([-x - wall, -y - wall, 0], [-x, y + wall, height]),
        _slab([x, -y - wall, 0], [x + wall, y + wall, height]),
        _slab([-x, -y - wall, 0], [x, -y, height]),
        _slab([-x, y, 0], [x, y + wall, height]),
    ]
    return poses, [table(1.0), *walls]


def table(reach: float) -> Slab:
    return _slab([-reach, -reach, -0.05], [reach, reach, 0])


def _furniture(
    kind: str, shapes: Sequence[Shape], poses: Sequence[Pose], rng: Generator
) -> list[Slab]:
    reach = max(
        math.hypot(*p.translation[:2]) + s.diagonal / 2 for s, p in zip(shapes, poses, strict=True)
    )
    if kind == "room":
        return [table(12.0)]
    if kind != "shelf":
        return [table(reach * rng.uniform(1, 2.5)), _slab([-3, -3, -0.8], [3, 3, -0.75])]
    top = max(shape.extent[2] for shape in shapes) + rng.uniform(0.04, 0.2)
    return [
        table(reach),
        _slab([-reach - 0.02, -reach, 0], [-reach, reach, top]),
        _slab([-reach, -reach - 0.02, 0], [reach / 2, -reach, top]),
        _slab([-reach, reach, 0], [reach / 2, reach + 0.02, top]),
        _slab([-reach, -reach, top], [reach / 3, reach, top + 0.02]),
    ]


def _free_place(
    radius: float, others: Sequence[Floats], radii: Sequence[float], rng: Generator
) -> Floats:
    reach, centres = 0.0, np.reshape(others, (-1, 3))[:, :2]
    while True:
        place = reach * direction(0, rng.uniform(0, 2 * np.pi))
        if (lengths(centres - place[:2]) > 0.95 * (radius + np.array(radii))).all():
            return place
        reach += radius / 12


def _slab(low: Sequence[float], high: Sequence[float]) -> Slab:
    return np.array(low, float), np.array(high, float)
