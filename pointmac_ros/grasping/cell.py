"""A table or a bin in MuJoCo, with a camera and a parallel gripper that tries grasps."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from scipy.spatial import ConvexHull

from pointmac_ros.geometry.arrays import Floats, dots, lengths
from pointmac_ros.geometry.depth_image import Camera
from pointmac_ros.geometry.poses import Pose, looking_at, quaternion_of
from pointmac_ros.geometry.shapes import Shape
from pointmac_ros.grasping.planner import Grasp, ParallelGripper
from pointmac_ros.pipeline.frame import Frame
from pointmac_ros.simulation.faults import DepthFaults, bleeding_masks, measured_depth
from pointmac_ros.simulation.lone_views import direction
from pointmac_ros.simulation.physics import World, numbers
from pointmac_ros.simulation.rendering import render
from pointmac_ros.simulation.scenes import fixture_shapes, heap, spread, table

CAMERA, _SIZE = Camera(520.0, 520.0, 239.5, 179.5), (360, 480)
_APPROACH, _LIFT, _DISTURBED = 0.15, 0.2, 0.01  # metres
_ROOM = {"bin": 1.0, "wide-bin": 1.5}
_FORCE = 30.0  # newtons

_GRIPPER = """
<body name="target" mocap="true" pos="0 0 3"/>
<body name="hand" pos="0 0 3" gravcomp="1"><freejoint/>
  <geom type="box" size="{palm}" pos="0 0 {back}" mass="1"/>{fingers}
</body>"""
_FINGER = """
  <body gravcomp="1"><joint name="finger{n}" type="slide"
      axis="0 {sign} 0" damping="100" armature="0.5"/>
    <geom type="box" size="{size}" pos="0 {aside} {middle}" mass="0.1"
      friction="0.8 0.01 0.002" condim="4" conaffinity="0"/>
  </body>"""
_DRIVES = """
<equality><weld body1="target" body2="hand" solref="0.006 1"/>
  <joint joint1="finger0" joint2="finger1" solref="0.006 1"/></equality>
<actuator><position joint="finger0" kp="8000" forcerange="{forces}"/>
  <position joint="finger1" kp="8000" forcerange="{forces}"/></actuator>"""


class Attempt(NamedTuple):
    lifted: bool
    disturbed: bool
    """Whether another object moved by over a centimetre."""


def convex(shape: Shape) -> Shape:
    """The physics knows only hulls, so the camera is shown the same ones."""
    hull = ConvexHull(shape.vertices)
    outward = dots(Shape(shape.vertices, hull.simplices).area_vectors(), hull.equations[:, :3]) > 0
    return Shape(
        shape.vertices, np.where(outward[:, None], hull.simplices, hull.simplices[:, ::-1])
    )


class Cell:
    def __init__(
        self, shapes: Sequence[Shape], scene: str, gripper: ParallelGripper, rng: Generator
    ) -> None:
        """`scene` is table, bin or wide-bin."""
        binned = scene != "table"
        self._gripper, self.shapes = gripper, dict(enumerate(shapes, 1))
        """Those that are left, by label."""
        poses, self._fixtures = (
            heap(shapes, rng, _ROOM[scene]) if binned else (spread(shapes, rng), [table(1.0)])
        )
        self._poses = dict(enumerate(poses, 1))
        target = np.array([0, 0, 0.03])
        eye = direction(np.radians(70 if binned else 45), rng.uniform(0, 2 * np.pi))
        self.viewpoint = looking_at(target, target + 0.75 * eye)
        self._settle(1.0)

    def placed(self) -> dict[int, Shape]:
        """In the camera's frame."""
        back = self.viewpoint.inverse()
        return {
            label: shape.placed(back @ self._poses[label]) for label, shape in self.shapes.items()
        }

    def look(self, rng: Generator) -> Frame:
        """With a noisy camera and bleeding masks."""
        fixtures = [
            shape.placed(self.viewpoint.inverse()) for shape in fixture_shapes(self._fixtures)
        ]
        exact = render([*self.placed().values(), *fixtures], Pose(), CAMERA, _SIZE)
        labels = np.array([*self.shapes, *[0] * (len(fixtures) + 1)])[exact.shapes]
        depth = measured_depth(exact, DepthFaults(), rng)
        return Frame.from_depth(
            depth, CAMERA.matrix, bleeding_masks(labels, rng), up=self.viewpoint.rotation[2]
        )

    def attempt(self, grasp: Grasp) -> Attempt:
        """Approach, close and lift. The cell is then as it was before."""
        world, pose = self._world(), self.viewpoint @ Pose.from_matrix(grasp.pose)
        data, start = world.data, pose.translation - _APPROACH * pose.rotation[:, 2]
        data.mocap_quat[0] = np.roll(quaternion_of(pose.rotation), 1)
        data.qpos[-9:] = [*start, *data.mocap_quat[0], grasp.width / 2, grasp.width / 2]

        def move(source: Floats, target: Floats, half_width: float, seconds: float) -> None:
            data.ctrl[:] = half_width
            for share in np.linspace(0, np.pi, round(seconds / 0.004)):
                data.mocap_pos[0] = source + (target - source) * (1 - np.cos(share)) / 2
                world.run(0.004)

        top = pose.translation + np.array([0, 0, _LIFT])
        move(start, pose.translation, grasp.width / 2, 0.35)
        move(pose.translation, pose.translation, -0.005, 0.25)
        move(pose.translation, top, -0.005, 0.5)
        move(top, top, -0.005, 0.2)
        shifts = {
            label: after.apply(middle) - self._poses[label].apply(middle)
            for (label, shape), after in zip(self.shapes.items(), world.poses(), strict=True)
            for middle in [shape.vertices.mean(0)]
        }
        lifted = bool(shifts.pop(grasp.id)[2] > _LIFT / 2)
        return Attempt(lifted, any(lengths(shift) > _DISTURBED for shift in shifts.values()))

    def remove(self, label: int) -> None:
        del self.shapes[label]
        self._settle(0.4)

    def _settle(self, seconds: float) -> None:
        if not self.shapes:
            return
        world = self._world()
        for _ in range(8):
            world.run(seconds)
            if np.abs(world.data.qvel[: 6 * world.count].reshape(-1, 6)[:, :3]).max() < 0.003:
                break
        self._poses = dict(zip(self.shapes, world.poses(), strict=True))
        self.shapes = {n: s for n, s in self.shapes.items() if self._poses[n].translation[2] > -0.1}

    def _world(self) -> World:
        g = self._gripper
        size = numbers(np.array([g.finger_width, g.finger_thickness, g.finger_length]) / 2)
        fingers = "".join(
            _FINGER.format(
                n=n,
                sign=sign,
                size=size,
                aside=sign * g.finger_thickness / 2,
                middle=-g.finger_length / 2,
            )
            for n, sign in enumerate((1, -1))
        )
        palm = numbers([g.palm_thickness / 2, g.palm_width / 2, 0.04])
        return World(
            [[shape.vertices] for shape in self.shapes.values()],
            [self._poses[label] for label in self.shapes],
            self._fixtures,
            timestep=0.002,
            condim=6,
            more_bodies=_GRIPPER.format(palm=palm, back=-g.finger_length - 0.04, fingers=fingers),
            more=_DRIVES.format(forces=f"{-_FORCE} {_FORCE}"),
        )
