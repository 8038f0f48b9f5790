"""Finding the plane that most points lie on."""

import numpy as np

from pointmac_ros.geometry.arrays import Floats, Ints, lengths, packed, unit
from pointmac_ros.geometry.clouds import moments
from pointmac_ros.geometry.compiling import kernel, loose_kernel
from pointmac_ros.geometry.ranks import median

_SAMPLES, _TRIALS = 1024, 256
_FEWEST_POINTS = 30
_LEAST_SHARE = 0.2
_LEVEL = np.cos(np.radians(15))


def dominant_plane(points: Floats, up: Floats | None) -> tuple[Floats, float] | None:
    """A plane (4,) by seeded RANSAC, and the distance within which points count as on it.

    Given `up`, only level planes are considered, and the normal points up.
    """
    if len(points) < _FEWEST_POINTS:
        return None
    rng = np.random.default_rng(0)
    sample = points[rng.integers(len(points), size=_SAMPLES)]
    tolerance = float(np.clip(0.02 * median(lengths(sample - sample[::-1])), 0.003, 0.05))
    a, b, c = sample[: 3 * _TRIALS].reshape(3, _TRIALS, 3)
    normals = unit(np.cross(b - a, c - a))
    eligible = lengths(normals) > 0.5 if up is None else np.abs(normals @ up) > _LEVEL
    trials = np.c_[normals, -(normals * a).sum(1)]
    votes = _count_within(packed(sample.T), packed(trials), tolerance) * eligible
    if votes.max() < _LEAST_SHARE * _SAMPLES:
        return None
    members = sample[np.abs(heights(sample, trials[votes.argmax()])) < tolerance]
    return plane_through(members, up), tolerance


def plane_through(points: Floats, side: Floats | None) -> Floats:
    """By least squares, with its normal to that side."""
    centre, covariance = moments(points)
    normal = np.linalg.eigh(covariance)[1][:, 0]
    if side is not None and normal @ side < 0:
        normal = -normal
    return np.append(normal, -normal @ centre)


def heights(points: Floats, plane: Floats) -> Floats:
    """Of a cloud, or of one point (3,)."""
    return _heights(packed(points).ravel(), packed(plane)).reshape(np.shape(points)[:-1])


@kernel
def _heights(flat: Floats, plane: Floats) -> Floats:
    out, (a, b, c, d) = np.empty(len(flat) // 3), plane
    for i in range(len(out)):
        out[i] = a * flat[3 * i] + b * flat[3 * i + 1] + c * flat[3 * i + 2] + d
    return out


@loose_kernel
def _count_within(columns: Floats, planes: Floats, tolerance: float) -> Ints:
    counts = np.empty(len(planes), np.int64)
    for trial in range(len(planes)):
        count, (a, b, c, d) = 0, planes[trial]
        for i in range(columns.shape[1]):
            count += abs(a * columns[0, i] + b * columns[1, i] + c * columns[2, i] + d) < tolerance
        counts[trial] = count
    return counts
