"""Point-to-plane ICP onto a surface that says how sure each of its points is."""

from typing import NamedTuple

import numpy as np

from pointmac_ros.geometry.arrays import Floats, Ints, as_columns, packed
from pointmac_ros.geometry.compiling import kernel
from pointmac_ros.geometry.neighbours import nearest_columns
from pointmac_ros.geometry.poses import Pose

_EDGE_ON = -0.35
_INDEPENDENT = 100  # so many points' worth of evidence, since neighbours err together
_SHRINKING = 0.7  # of the search radius, in each round


class NearestGrid(NamedTuple):
    """For each cell of a cube round the origin, the row of the nearest point. One look-up then
    takes the place of a search."""

    rows: Ints
    reach: float
    """From the origin to a face."""

    @classmethod
    def of(cls, points: Floats, side: int) -> "NearestGrid":
        reach = 1.2 * float(np.abs(points).max())
        centres = (np.indices((side,) * 3).reshape(3, -1) + 0.5) * (2 * reach / side) - reach
        rows = nearest_columns(packed(centres, np.float32), as_columns(points))
        return cls(rows.astype(np.int16).reshape(side, side, side), reach)


_NO_GRID = NearestGrid(np.zeros((0, 0, 0), np.int16), 0.0)


class Target(NamedTuple):
    """Points (M, 3) near the origin, their outward normals, and how far off (M,) each may be."""

    points: Floats
    normals: Floats
    uncertainty: Floats
    grid: NearestGrid = _NO_GRID

    def facing(self, sensor: Floats) -> "Target":
        """A scan lies on the side that faces its sensor, and ends at the faces seen edge on."""
        rays = sensor - self.points
        cosines = np.einsum("ni,ni->n", rays, self.normals) / (np.linalg.norm(sensor) + 1e-9)
        facing = cosines > _EDGE_ON
        rows = np.flatnonzero(facing) if facing.any() else np.arange(len(facing))
        return Target(
            self.points.take(rows, axis=0), self.normals.take(rows, axis=0), self.uncertainty[rows]
        )


class Prior(NamedTuple):
    """How far off the starting pose is expected to be."""

    metres: float
    radians: float


def register(points: Floats, target: Target, start: Pose, prior: Prior, rounds: int = 12) -> Pose:
    """The pose that takes `points` onto the target.

    Along any direction that the surface leaves free, the pose stays that of `start`.
    """
    moved = start.apply(points)
    return Pose.from_matrix(register_each(moved, target, np.eye(4)[None], prior, rounds)[0]) @ start


def register_each(
    points: Floats, target: Target, starts: Floats, prior: Prior, rounds: int
) -> Floats:
    """`register` from each of the matrices (S, 4, 4)."""
    surface = as_columns(target.points), packed(target.normals), packed(target.uncertainty)
    poses = np.array(starts, np.float64, order="C")
    _register(
        packed(points),
        *surface,
        target.grid,
        poses,
        float(prior.metres),
        float(prior.radians),
        rounds,
    )
    return poses


def residuals(points: Floats, target: Target, poses: Floats) -> tuple[Floats, Floats, Ints]:
    """(S, N) for poses (S, 4, 4): the distance to the nearest sample, the height above it, and
    which sample that is."""
    surface = as_columns(target.points), packed(target.normals)
    return _residuals(packed(points), *surface, target.grid, packed(poses))


@kernel
def _residuals(
    points: Floats, places: Floats, normals: Floats, grid: NearestGrid, poses: Floats
) -> tuple[Floats, Floats, Ints]:
    shape = len(poses), len(points)
    distances, heights, nearest = np.empty(shape), np.empty(shape), np.empty(shape, np.int64)
    for s in range(len(poses)):
        moved = _moved(points, poses[s])
        for i, j in enumerate(_nearest(moved, places, grid)):
            squared, heights[s, i] = _offset(moved, i, places, normals, j)
            distances[s, i], nearest[s, i] = np.sqrt(squared), j
    return distances, heights, nearest


@kernel
def _register(
    points: Floats,
    places: Floats,
    normals: Floats,
    uncertainty: Floats,
    grid: NearestGrid,
    poses: Floats,
    metres: float,
    radians: float,
    rounds: int,
) -> None:
    slope = np.empty(6)
    for s in range(len(poses)):
        motion = np.zeros(6)  # so far: the translation, then the rotation vector
        for turn in range(rounds):
            moved, system = _moved(points, poses[s]), np.zeros((6, 7))
            radius = metres * _SHRINKING**turn
            for i, j in enumerate(_nearest(moved, places, grid)):
                squared, height = _offset(moved, i, places, normals, j)
                variance = (uncertainty[j] + radius) ** 2
                # A point far from the target shows a part that it lacks, and says nothing.
                inlier = 1 / (1 + squared / (4 * variance)) ** 2
                weight = _INDEPENDENT / len(points) * inlier / (variance + height * height)
                for a in range(3):
                    b, c = (a + 1) % 3, (a + 2) % 3
                    slope[a] = normals[j, a]
                    slope[3 + a] = moved[b, i] * normals[j, c] - moved[c, i] * normals[j, b]
                for a in range(6):
                    system[a, 6] -= weight * slope[a] * height
                    for b in range(6):
                        system[a, b] += weight * slope[a] * slope[b]
            for a in range(6):
                stiffness = 1 / (metres if a < 3 else radians) ** 2
                system[a, a] += stiffness
                system[a, 6] -= stiffness * motion[a]
            _solve(system)
            for a in range(6):
                motion[a] += system[a, 6]
            _advance(poses[s], system)


@kernel
def _nearest(moved: Floats, places: Floats, grid: NearestGrid) -> Ints:
    side = grid.rows.shape[0]
    if side == 0:
        return nearest_columns(moved, places)
    found, scale = np.empty(moved.shape[1], np.int32), side / (2 * grid.reach)
    for i in range(len(found)):
        x = int(min(max((moved[0, i] + grid.reach) * scale, 0), side - 1))
        y = int(min(max((moved[1, i] + grid.reach) * scale, 0), side - 1))
        z = int(min(max((moved[2, i] + grid.reach) * scale, 0), side - 1))
        found[i] = grid.rows[x, y, z]
    return found


@kernel
def _moved(points: Floats, pose: Floats) -> Floats:
    """As float32 (3, N)."""
    out = np.empty((3, len(points)), np.float32)
    for a in range(3):
        for i in range(len(points)):
            x, y, z = points[i, 0], points[i, 1], points[i, 2]
            out[a, i] = pose[a, 0] * x + pose[a, 1] * y + pose[a, 2] * z + pose[a, 3]
    return out


@kernel
def _offset(moved: Floats, i: int, places: Floats, normals: Floats, j: int) -> tuple[float, float]:
    squared = height = 0.0
    for a in range(3):
        offset = moved[a, i] - places[a, j]
        squared, height = squared + offset * offset, height + offset * normals[j, a]
    return squared, height


@kernel
def _solve(system: Floats) -> None:
    """Gauss-Jordan on a positive definite system, whose last column becomes the solution.

    Numba's own solver needs SciPy.
    """
    for pivot in range(len(system)):
        for column in range(system.shape[1] - 1, pivot - 1, -1):
            system[pivot, column] /= system[pivot, pivot]
        for row in range(len(system)):
            factor = system[row, pivot] * (row != pivot)
            for column in range(pivot, system.shape[1]):
                system[row, column] -= factor * system[pivot, column]


@kernel
def _advance(pose: Floats, system: Floats) -> None:
    """Apply the solved step. The Cayley transform keeps the rotation exact."""
    x, y, z = system[3, 6] / 2, system[4, 6] / 2, system[5, 6] / 2
    scale = 2 / (1 + x * x + y * y + z * z)
    for column in range(4):
        a, b, c = pose[0, column], pose[1, column], pose[2, column]
        u, v, w = y * c - z * b, z * a - x * c, x * b - y * a
        pose[0, column] += scale * (u + y * w - z * v)
        pose[1, column] += scale * (v + z * u - x * w)
        pose[2, column] += scale * (w + x * v - y * u)
    for axis in range(3):
        pose[axis, 3] += system[axis, 6]
