"""Triangle meshes as plain arrays."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from pointmac_ros.geometry.arrays import Floats, Ints, lengths, unit
from pointmac_ros.geometry.poses import Pose, rotation_about


@dataclass(frozen=True)
class Shape:
    """A mesh in metres, z up. Shapes of one `family` are alike, and are never split apart."""

    vertices: Floats
    triangles: Ints
    family: str = ""

    @property
    def extent(self) -> Floats:
        return np.ptp(self.vertices.T.copy(), axis=1)  # several times quicker along rows

    @property
    def diagonal(self) -> float:
        return float(lengths(self.extent))

    def area_vectors(self) -> Floats:
        """Each triangle's normal times its area."""
        a, b, c = self.vertices[self.triangles].swapaxes(0, 1)
        return np.cross(b - a, c - a) / 2

    def moved(self, offset: Floats | Sequence[float]) -> "Shape":
        return replace(self, vertices=self.vertices + offset)

    def scaled(self, factors: Floats | Sequence[float]) -> "Shape":
        return replace(self, vertices=self.vertices * factors)

    def turned(self, axes: str, angles: float | Sequence[float]) -> "Shape":
        """Rotated about each of the fixed axes in turn, such as `zx`, by angles in radians."""
        matrix = np.eye(3)
        for axis, angle in zip(axes, np.atleast_1d(angles), strict=True):
            matrix = rotation_about(np.eye(3)["xyz".index(axis)], angle) @ matrix
        return self.placed(Pose(matrix))

    def placed(self, pose: Pose) -> "Shape":
        return replace(self, vertices=pose.apply(self.vertices))

    def sample(self, count: int, rng: np.random.Generator) -> tuple[Floats, Floats]:
        """Random points of the surface, and their triangles' normals."""
        areas = self.area_vectors()
        faces = rng.choice(len(areas), count, p=lengths(areas) / lengths(areas).sum())
        corners = self.vertices[self.triangles[faces]]
        return np.einsum("nc,ncd->nd", rng.dirichlet([1, 1, 1], count), corners), unit(areas[faces])

    def resting(self) -> "Shape":
        """Centred over the origin and standing on z = 0."""
        low, high = self.vertices.min(0), self.vertices.max(0)
        return self.moved(-np.append((low + high)[:2] / 2, low[2]))


def join(parts: Sequence[Shape]) -> Shape:
    starts = np.cumsum([0, *(len(part.vertices) for part in parts)])
    triangles = [part.triangles + start for part, start in zip(parts, starts, strict=False)]
    return Shape(np.concatenate([part.vertices for part in parts]), np.concatenate(triangles))
