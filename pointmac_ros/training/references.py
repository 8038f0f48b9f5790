"""References for meta-training: an object's true surface, as wrong as a twin's completion is."""

import numpy as np
from numpy.random import Generator

from pointmac_ros.geometry.arrays import Floats, lengths, unit
from pointmac_ros.geometry.search import distances_to
from pointmac_ros.model.batch import REFERENCE_POINTS

_UNLIKE_SHARE = 0.12  # of references, which agree with the scan but are another object's


def simulated_reference(scan: Floats, points: Floats, normals: Floats, rng: Generator) -> Floats:
    """As `Cluster.reference`, from the measured points and even samples of the true surface."""
    points, normals = points[:REFERENCE_POINTS], normals[:REFERENCE_POINTS]
    offsets = points - points.mean(0)
    size = 2 * np.sqrt(np.square(offsets).sum(1).mean())

    # The twin was seen from one side, and is less sure of the other.
    far_side = 1 / (1 + np.exp(-3 * (normals + 2 * offsets / size) @ unit(rng.normal(size=3))))
    uncertainty = size * rng.lognormal(np.log(0.006), 0.4) * (1 + rng.uniform(0.5, 4) * far_side)
    waves = np.sin(offsets / size @ rng.normal(0, 3, (3, 6)) + rng.uniform(0, 2 * np.pi, 6))
    errors = waves @ rng.normal(0, 0.6, (6, 3)) + rng.normal(0, 0.4, points.shape)
    errors *= uncertainty[:, None] * rng.lognormal(0.1, 0.3)

    # It was fitted to the scan, so a wrong pose or shape shows only away from that.
    unlike = rng.random() < _UNLIKE_SHARE
    strain = rng.normal(0, 0.25 if unlike else rng.lognormal(np.log(0.02), 0.6), (3, 3))
    reach = distances_to(points, scan[:128])[:, None]
    away = points - scan.mean(0)
    errors += (away * reach / (lengths(away)[:, None] + 1e-9)) @ strain
    errors += rng.normal(0, 0.004 * size, 3)
    return np.c_[points + errors, unit(normals + rng.normal(0, 0.15, points.shape)), uncertainty]
