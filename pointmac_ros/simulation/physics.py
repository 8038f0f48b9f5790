"""Objects and fixtures in MuJoCo, which is an optional dependency."""

import logging
from collections.abc import Sequence
from typing import Any

import numpy as np

from pointmac_ros.geometry.arrays import Floats
from pointmac_ros.geometry.poses import Pose, quaternion_of
from pointmac_ros.geometry.shapes import Shape

Slab = tuple[Floats, Floats]
"""The lowest and the highest corner of a box that does not move."""

_THINNEST = 0.002  # metres; MuJoCo needs every hull to have a volume
_WORLD = """<mujoco>
  <option timestep="{timestep}" cone="elliptic" impratio="10" integrator="implicitfast"/>
  <default><geom friction="0.6 0.005 0.002" condim="{condim}" solref="0.008 1"/></default>
  <asset>{meshes}</asset>
  <worldbody>{fixtures}{bodies}{more_bodies}</worldbody>{more}
</mujoco>"""

log = logging.getLogger(__name__)


def numbers(values: Any) -> str:
    return " ".join(f"{value:.6g}" for value in np.ravel(values))


class World:
    """Each object is a free body, made of one or several convex hulls."""

    def __init__(
        self,
        objects: Sequence[Sequence[Floats]],
        poses: Sequence[Pose],
        fixtures: Sequence[Slab],
        timestep: float = 0.004,
        condim: int = 3,
        more_bodies: str = "",
        more: str = "",
    ) -> None:
        """`objects` holds the points of each one's hulls. The last two are further MJCF."""
        import mujoco

        mujoco.set_mju_user_warning(log.debug)  # or it writes a log into the working folder
        meshes, bodies = [], []
        for n, (hulls, pose) in enumerate(zip(objects, poses, strict=True)):
            names = [f"hull{n}_{k}" for k in range(len(hulls))]
            for name, points in zip(names, hulls, strict=True):
                vertices = numbers(_solid(points))
                meshes.append(f'<mesh name="{name}" maxhullvert="48" vertex="{vertices}"/>')
            geoms = "".join(f'<geom type="mesh" mesh="{name}" density="500"/>' for name in names)
            turn = numbers(np.roll(quaternion_of(pose.rotation), 1))
            place = f'pos="{numbers(pose.translation)}" quat="{turn}"'
            bodies.append(f"<body {place}><freejoint/>{geoms}</body>")
        boxes = [
            f'<geom type="box" pos="{numbers((a + b) / 2)}" size="{numbers((b - a) / 2)}"/>'
            for a, b in fixtures
        ]
        parts = {"meshes": "".join(meshes), "fixtures": "".join(boxes), "bodies": "".join(bodies)}
        text = _WORLD.format(
            timestep=timestep, condim=condim, more_bodies=more_bodies, more=more, **parts
        )
        self.mujoco: Any = mujoco
        self.model = self.mujoco.MjModel.from_xml_string(text)
        self.data = self.mujoco.MjData(self.model)
        self.count = len(objects)
        self.model.dof_damping[: 6 * self.count] = 2 * self.model.dof_M0[: 6 * self.count]
        self.mujoco.mj_forward(self.model, self.data)

    def run(self, seconds: float) -> None:
        self.mujoco.mj_step(self.model, self.data, round(seconds / self.model.opt.timestep))

    def push_together(self, seconds: float) -> None:
        """Slide all objects towards the origin, slowly enough that few fall over."""
        states = self.data.qpos[: 7 * self.count].reshape(-1, 7)
        speeds = self.data.qvel[: 6 * self.count].reshape(-1, 6)
        for _ in range(round(seconds / 0.02)):
            speeds[:, :2] = -1.5 * states[:, :2]
            self.run(0.02)

    def poses(self) -> list[Pose]:
        states = self.data.qpos[: 7 * self.count].reshape(-1, 7)
        return [Pose.of(state[:3].copy(), np.roll(state[3:], -1)) for state in states]


def settle(
    shapes: Sequence[Shape], poses: Sequence[Pose], fixtures: Sequence[Slab], together: bool
) -> list[Pose]:
    """Where the shapes' convex hulls come to rest."""
    world = World([[shape.vertices] for shape in shapes], poses, fixtures)
    if together:
        world.push_together(0.6)
    world.run(0.5 if together else 0.9)
    return world.poses()


def _solid(points: Floats) -> Floats:
    points = np.unique(points.round(5), axis=0)
    centred = points - points.mean(0)
    normal = np.linalg.eigh(centred.T @ centred)[1][:, 0]
    if np.ptp(centred @ normal) > _THINNEST:
        return points
    return np.concatenate([points + side * _THINNEST / 2 * normal for side in (-1, 1)])
