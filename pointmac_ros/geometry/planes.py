"""Finding the plane that most points lie on."""

import numpy as np

from pointmac_ros.geometry.arrays import Floats, lengths, unit

_WITNESSES, _TRIALS = 1024, 256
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
    sample = points[rng.integers(len(points), size=_WITNESSES)]
    tolerance = float(np.clip(0.02 * np.median(lengths(sample - sample[::-1])), 0.003, 0.05))
    a, b, c = sample[: 3 * _TRIALS].reshape(3, _TRIALS, 3)
    normals = unit(np.cross(b - a, c - a))
    eligible = lengths(normals) > 0.5 if up is None else np.abs(normals @ up) > _LEVEL
    near = np.abs(normals @ sample.T - (normals * a).sum(1, keepdims=True)) < tolerance
    votes = near.mean(1) * eligible
    if votes.max() < _LEAST_SHARE:
        return None
    members = sample[near[votes.argmax()]]
    centre = members.mean(0)
    normal = np.linalg.eigh(np.cov(members.T))[1][:, 0]
    if up is not None and normal @ up < 0:
        normal = -normal
    return np.append(normal, -normal @ centre), tolerance


def heights(points: Floats, plane: Floats) -> Floats:
    return points @ plane[:3] + plane[3]
