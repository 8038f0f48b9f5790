"""Rigid transforms, and ROS's quaternions (x, y, z, w)."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from pointmac_ros.geometry.arrays import Floats, cross, unit
from pointmac_ros.geometry.clouds import transformed


@dataclass(frozen=True)
class Pose:
    """Takes coordinates in one frame to those in another. By default, the same frame."""

    rotation: Floats = field(default_factory=lambda: np.eye(3))
    translation: Floats = field(default_factory=lambda: np.zeros(3))

    @classmethod
    def of(cls, translation: Floats, quaternion: Floats) -> "Pose":
        return cls(rotation_of(quaternion), translation)

    @classmethod
    def from_matrix(cls, matrix: Floats) -> "Pose":
        return cls(matrix[:3, :3], matrix[:3, 3])

    @property
    def matrix(self) -> Floats:
        """(4, 4)"""
        matrix = np.eye(4)
        matrix[:3, :3], matrix[:3, 3] = self.rotation, self.translation
        return matrix

    def turn(self, vectors: Floats) -> Floats:
        return transformed(vectors, self.rotation.T)

    def apply(self, points: Floats) -> Floats:
        return transformed(points, self.rotation.T, after=self.translation)

    def apply_to_surface(self, rows: Floats) -> Floats:
        """Each row is a position, a normal, and whatever else."""
        return np.c_[self.apply(rows[:, :3]), self.turn(rows[:, 3:6]), rows[:, 6:]]

    def apply_to_plane(self, plane: Floats) -> Floats:
        normal = self.rotation @ plane[:3]
        return np.append(normal, plane[3] - normal @ self.translation)

    def inverse(self) -> "Pose":
        return Pose(self.rotation.T, -self.translation @ self.rotation)

    def __matmul__(self, first: "Pose") -> "Pose":
        return Pose(self.rotation @ first.rotation, self.apply(first.translation))


def quaternion_of(rotation: Floats) -> Floats:
    """From the longest row of 4qqᵀ, so that half turns are no special case."""
    (xx, xy, xz), (yx, yy, yz), (zx, zy, zz) = rotation.tolist()
    outer = np.array(
        [
            [1 + xx - yy - zz, xy + yx, xz + zx, zy - yz],
            [xy + yx, 1 - xx + yy - zz, yz + zy, xz - zx],
            [xz + zx, yz + zy, 1 - xx - yy + zz, yx - xy],
            [zy - yz, xz - zx, yx - xy, 1 + xx + yy + zz],
        ]
    )
    quaternion = unit(outer[outer.diagonal().argmax()])
    return -quaternion if quaternion[3] < 0 else quaternion


def rotation_of(quaternion: Floats) -> Floats:
    """It need not have unit length, and zeros turn nothing."""
    x, y, z, w = unit(np.asarray(quaternion, np.float64)).tolist()
    skew = np.array([[0, -z, y], [z, 0, -x], [-y, x, 0]])
    return np.eye(3) + 2 * (w * skew + skew @ skew)


def rotation_about(axis: Floats | Sequence[float], angle: float) -> Floats:
    return rotation_of(np.append(np.sin(angle / 2) * unit(np.asarray(axis)), np.cos(angle / 2)))


def looking_at(target: Floats, eye: Floats) -> Pose:
    """From the optical frame of an upright camera to a frame whose z is up."""
    forward = unit(target - eye)
    right = unit(cross(forward, np.array([0, 1e-9, 1])))
    return Pose(np.array([right, cross(forward, right), forward]).T, eye)
