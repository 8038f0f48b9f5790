"""Shapes that carry their true surface wherever they are put."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.random import Generator

from pointmac_ros.geometry.arrays import Floats, unit
from pointmac_ros.geometry.clouds import transformed
from pointmac_ros.geometry.poses import Pose
from pointmac_ros.geometry.shapes import Shape

HANDHELD = 0.6
"""Metres across, up to which an object goes on a table or in a bin."""

_AXES = Shape(np.eye(3), np.zeros((0, 3), int))


@dataclass(frozen=True, eq=False)
class Specimen:
    """A mesh under an affine map. Copies share the mesh and its samples."""

    mesh: Shape
    samples: Floats
    """(M, 6): even samples of the mesh's outer surface, with normals, in farthest-point order."""

    matrix: Floats
    """(4, 4)"""

    @property
    def shape(self) -> Shape:
        return self.mesh.placed(Pose.from_matrix(self.matrix))

    def surface(self) -> tuple[Floats, Floats]:
        """Points and outward normals."""
        normals = transformed(self.samples[:, 3:], np.linalg.inv(self.matrix[:3, :3]))
        return Pose.from_matrix(self.matrix).apply(self.samples[:, :3]), unit(normals)

    def mapped(self, linear: Floats, shift: Floats | float = 0.0) -> "Specimen":
        return replace(self, matrix=Pose(linear, shift + np.zeros(3)).matrix @ self.matrix)

    def resting(self) -> "Specimen":
        """Centred over the origin and standing on z = 0."""
        shape = self.shape
        return self.mapped(np.eye(3), shape.resting().vertices[0] - shape.vertices[0])

    def varied(self, rng: Generator, exact: bool = False) -> "Specimen":
        """Another object of the same sort, or the `exact` one. If small, it may be lying down."""
        handheld = self.shape.diagonal < HANDHELD
        size, stretch = (0.0, 0.0) if exact else (0.2, 0.12) if handheld else (0.07, 0.06)
        # Mostly alike along x and y, so that round things stay round.
        factors = rng.normal(0, stretch, 3)[[0, 0, 2] if rng.random() < 0.75 else [0, 1, 2]]
        axes = _AXES.scaled(np.exp(rng.normal(0, size) + factors))
        pose = rng.random() if handheld else 1.0
        if pose < 0.28:
            axes = axes.turned("zx", [rng.integers(4) * np.pi / 2, rng.integers(1, 4) * np.pi / 2])
        elif pose < 0.33:  # leaning on something, or in a heap
            axes = axes.turned("zx", rng.uniform(0, 2 * np.pi, 2).tolist())
        return self.mapped(axes.vertices.T).resting()
