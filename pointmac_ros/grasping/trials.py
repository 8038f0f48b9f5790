"""One planner on four kinds of input, emptying the same tables and bins."""

import math
from collections.abc import Iterator, Sequence
from itertools import count
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from pointmac_ros.completion.result import Status
from pointmac_ros.geometry.arrays import dots
from pointmac_ros.geometry.normals import fitted_normals
from pointmac_ros.geometry.sampling import subsample
from pointmac_ros.geometry.shapes import Shape
from pointmac_ros.grasping.cell import Attempt, Cell, convex
from pointmac_ros.grasping.planner import Grasp, ParallelGripper, Solid, background_of, plan, up_in
from pointmac_ros.parts.library import Library
from pointmac_ros.parts.part import KnownPart
from pointmac_ros.pipeline.frame import Frame, FrameObject
from pointmac_ros.pipeline.pipeline import Pipeline
from pointmac_ros.pipeline.recogniser import Recogniser
from pointmac_ros.simulation.procedural import upright_shape

_OBJECTS = 8
_FAMILIES = ("box", "can", "bottle", "produce")


class Trial(NamedTuple):
    frame: Frame
    objects: list[FrameObject]
    grasp: Grasp | None
    """None if the planner offered none, which counts as a failure."""
    attempt: Attempt

    @property
    def succeeded(self) -> bool:
        return self.attempt.lifted and not self.attempt.disturbed


def trials(
    pipeline: Pipeline,
    input: str,
    scene: str,
    meshes: Sequence[Shape],
    gripper: ParallelGripper,
    seed: int,
) -> Iterator[Trial]:
    """Without end. `input` is measured, completed, parts or true.

    Each attempt takes one object out, lifted or not, so every input meets the same scenes.
    """
    for number in count():
        rng = np.random.default_rng([seed, number, scene != "table"])
        cell = Cell([_thing(meshes, gripper, rng) for _ in range(_OBJECTS)], scene, gripper, rng)
        known = (KnownPart.of(str(n), *s.sample(8192, rng)) for n, s in cell.shapes.items())
        pipeline.recogniser = Recogniser(Library(known)) if input == "parts" else None
        while cell.shapes:
            objects = pipeline.complete(frame := cell.look(rng))
            solids = _solids(input, objects, cell, rng)
            wanted = {item.id for item in objects if item.completion.status is Status.COMPLETED}
            grasps = plan(
                solids, background_of(frame, objects), up_in(frame, objects), gripper, 1, wanted
            )
            grasp = grasps[0] if grasps else None
            yield Trial(
                frame, objects, grasp, cell.attempt(grasp) if grasp else Attempt(False, False)
            )
            placed, up = cell.placed(), up_in(frame, objects)
            cell.remove(
                grasp.id if grasp else max(placed, key=lambda n: placed[n].vertices.mean(0) @ up)
            )


def summary(done: Sequence[tuple[bool, Attempt]]) -> dict[str, str | float]:
    """From whether each had a grasp, and what came of it. The interval is Wilson's, at 95%."""
    total, z = len(done), 1.96
    share = sum(attempt.lifted and not attempt.disturbed for _, attempt in done) / total
    middle = (share + z * z / 2 / total) / (1 + z * z / total)
    half = z * math.sqrt(share * (1 - share) / total + z * z / 4 / total**2) / (1 + z * z / total)
    return {
        "attempts": total,
        "clean lifts %": 100 * share,
        "interval": f"{100 * (middle - half):.0f} to {100 * (middle + half):.0f}",
        "no grasp": sum(not offered for offered, _ in done),
        "dropped": sum(offered and not attempt.lifted for offered, attempt in done),
        "disturbed": sum(attempt.lifted and attempt.disturbed for _, attempt in done),
    }


def _thing(meshes: Sequence[Shape], gripper: ParallelGripper, rng: Generator) -> Shape:
    """Resized so that it fits between the fingers, however it lies."""
    while True:
        shape = (
            meshes[int(rng.integers(len(meshes)))]
            if meshes
            else upright_shape(str(rng.choice(_FAMILIES)), rng)
        )
        sides = np.sort(shape.extent)
        scale = min(gripper.opening * rng.uniform(0.45, 0.8) / sides[1], 0.14 / sides[2])
        if sides[0] * scale > 0.015:
            return convex(shape.scaled(np.full(3, scale)).resting())


def _solids(input: str, objects: list[FrameObject], cell: Cell, rng: Generator) -> list[Solid]:
    """Every input gets the same support planes."""
    if input == "true":
        planes = {item.id: item.cluster.support_plane for item in objects}
        return [
            Solid(label, *shape.sample(4096, rng), np.zeros(4096), planes.get(label))
            for label, shape in cell.placed().items()
        ]
    if input != "measured":
        return [Solid.of(item) for item in objects]
    # They are cleaned as ours are, but get their normals without the network.
    solids = []
    for item in objects:
        points = subsample(item.completion.points[item.completion.observed], 1024)
        normals = fitted_normals(points)
        normals *= -np.sign(dots(normals, points))[:, None]
        noise = np.full(len(points), 0.001)
        solids.append(Solid(item.id, points, normals, noise, item.cluster.support_plane))
    return solids
