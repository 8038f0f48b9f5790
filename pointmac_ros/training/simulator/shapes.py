"""Triangle meshes as plain arrays, and the ways in which one shape becomes many."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial.transform import Rotation

from pointmac_ros.geometry.arrays import Floats, Ints, lengths


@dataclass(frozen=True)
class Shape:
    """A mesh in metres, z up. Shapes of one `family` are alike, and are never split apart."""

    vertices: Floats
    triangles: Ints
    family: str = ""

    @property
    def extent(self) -> Floats:
        return np.ptp(self.vertices, axis=0)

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
        """Rotated about the origin by Euler angles in radians."""
        matrix = Rotation.from_euler(axes, angles).as_matrix()
        return replace(self, vertices=self.vertices @ matrix.T)

    def resting(self) -> "Shape":
        """Centred over the origin and standing on z = 0."""
        low, high = self.vertices.min(0), self.vertices.max(0)
        return self.moved(-np.append((low + high)[:2] / 2, low[2]))


def join(parts: Sequence[Shape]) -> Shape:
    starts = np.cumsum([0, *(len(part.vertices) for part in parts)])
    triangles = [part.triangles + start for part, start in zip(parts, starts, strict=False)]
    return Shape(np.concatenate([part.vertices for part in parts]), np.concatenate(triangles))


def vary(shape: Shape, rng: np.random.Generator, exact: bool = False) -> Shape:
    """Another object of the same sort, or the `exact` one. If small, it may be lying down."""
    handheld = shape.diagonal < 0.6
    size, stretch = (0.0, 0.0) if exact else (0.22, 0.14) if handheld else (0.07, 0.08)
    shape = shape.scaled(np.exp(rng.normal(0, size) + rng.normal(0, stretch, 3)))
    pose = rng.random() if handheld else 1.0
    if pose < 0.3:
        shape = shape.turned("zx", [rng.integers(4) * np.pi / 2, rng.integers(1, 4) * np.pi / 2])
    elif pose < 0.36:  # leaning on something, or in a heap
        shape = shape.turned("zx", rng.uniform(0, 2 * np.pi, 2).tolist())
    return shape.resting()
