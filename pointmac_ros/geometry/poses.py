"""Rigid motions."""

from dataclasses import dataclass, field

import numpy as np

from pointmac_ros.geometry.arrays import Floats
from pointmac_ros.geometry.clouds import transformed
from pointmac_ros.geometry.rotations import rotate


@dataclass(frozen=True)
class Pose:
    """Takes coordinates in one frame to those in another. By default, the same frame."""

    rotation: Floats = field(default_factory=lambda: np.eye(3))
    translation: Floats = field(default_factory=lambda: np.zeros(3))

    @classmethod
    def of(cls, translation: Floats, quaternion: Floats) -> "Pose":
        return cls(rotate(np.eye(3), quaternion).T, translation)

    def apply(self, points: Floats) -> Floats:
        return transformed(points, self.rotation.T, after=self.translation)

    def apply_to_plane(self, plane: Floats) -> Floats:
        normal = self.rotation @ plane[:3]
        return np.append(normal, plane[3] - normal @ self.translation)

    def inverse(self) -> "Pose":
        return Pose(self.rotation.T, -self.translation @ self.rotation)

    def __matmul__(self, first: "Pose") -> "Pose":
        return Pose(self.rotation @ first.rotation, self.apply(first.translation))
