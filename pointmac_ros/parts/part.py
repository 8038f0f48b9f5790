"""One known part, prepared for matching."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pointmac_ros.geometry.arrays import Floats, Ints, Mask, as_columns, lengths
from pointmac_ros.geometry.clouds import moments
from pointmac_ros.geometry.normals import fitted_normals, turned_outward
from pointmac_ros.geometry.poses import Pose
from pointmac_ros.geometry.registration import NearestGrid, Target
from pointmac_ros.geometry.sampling import farthest_columns, subsample_indices
from pointmac_ros.geometry.search import distances_to

POINTS = 4096
_GRID_POINTS, _GRID_SIDE = 1024, 32
_RADII = np.linspace(0.02, 0.98, 7)


@dataclass(frozen=True, eq=False)
class KnownPart:
    """Centred, along its principal axes, in farthest-point order: any first few are even."""

    name: str
    points: Floats
    normals: Floats
    uncertainty: Floats
    measured: Mask
    """False where a learned part was inferred."""
    to_own: Pose
    """To the coordinates of its file."""
    is_learned: bool = False

    @classmethod
    def of(
        cls,
        name: str,
        points: Floats,
        normals: Floats | None = None,
        uncertainty: Floats | None = None,
        measured: Mask | None = None,
    ) -> "KnownPart":
        """A learned part has all the arrays. Of any other, normals may point to either side."""
        rows = even_rows(points, POINTS)
        to_own = principal_pose(points[rows[:_GRID_POINTS]])
        local = to_own.inverse().apply(points[rows])
        outward = fitted_normals(local) if normals is None else normals[rows] @ to_own.rotation
        if measured is not None and uncertainty is not None:
            return cls(name, local, outward, uncertainty[rows], measured[rows], to_own, True)
        outward, shown = turned_outward(local, outward, _spacing(local))  # CAD has inner faces
        count = int(shown.sum())
        return cls(
            name, local[shown], outward[shown], np.zeros(count), np.ones(count, bool), to_own
        )

    @cached_property
    def size(self) -> float:
        """The diagonal of its box."""
        return float(lengths(np.ptp(self.points, axis=0)))

    @cached_property
    def spacing(self) -> float:
        return _spacing(self.points)

    @cached_property
    def signature(self) -> Floats:
        return signature_of(self.points[:256])

    @cached_property
    def grid(self) -> NearestGrid:
        return NearestGrid.of(self.points[:_GRID_POINTS], _GRID_SIDE)

    def target(self, noise: float, coarse: bool = False) -> Target:
        if not coarse:
            return Target(self.points, self.normals, self.uncertainty + noise)
        first = slice(_GRID_POINTS)
        return Target(
            self.points[first], self.normals[first], self.uncertainty[first] + noise, self.grid
        )


def even_rows(points: Floats, count: int) -> Ints:
    """At most so many distinct ones, in farthest-point order."""
    some = subsample_indices(len(points), 4 * count)
    order = farthest_columns(
        as_columns(points[some] - points[some].mean(0)), min(count, len(some)), False
    )
    return some[order[np.sort(np.unique(order, return_index=True)[1])]]


def principal_pose(points: Floats) -> Pose:
    """From the points' principal axes, shortest first, to their own coordinates."""
    centre, covariance = moments(points)
    axes = np.linalg.eigh(covariance)[1]
    return Pose(axes * [np.sign(np.linalg.det(axes)), 1, 1], centre)


def signature_of(points: Floats) -> Floats:
    """Lengths that no pose changes, from even samples: principal spreads, and radii."""
    centre, covariance = moments(points)
    spreads = np.sqrt(np.abs(np.linalg.eigvalsh(covariance)))
    return np.append(2 * spreads, np.quantile(lengths(points - centre), _RADII))


def _spacing(points: Floats) -> float:
    """The first quarter in farthest-point order lies twice as far apart, and is always even."""
    earlier, last = points[: len(points) // 4], points[len(points) // 4 :][:8]
    return 1.3 * float(distances_to(last, earlier).max()) / 2 + 1e-6
