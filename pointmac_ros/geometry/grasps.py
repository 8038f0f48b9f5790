"""Antipodal grasps for a parallel gripper, on points that say how sure they are."""

from typing import NamedTuple

import numpy as np

from pointmac_ros.geometry.arrays import Floats, lengths, unit
from pointmac_ros.geometry.sampling import subsample

_CANDIDATES = 768
_FINGER = 0.012  # metres: the radius of surface that a fingertip must find even
_RISKY_UNCERTAINTY = (
    0.003  # metres of uncertainty that are as risky as using the whole friction cone
)


class Grasp(NamedTuple):
    contacts: Floats
    """(2, 3)"""
    risk: float
    """Lower is better: how much of the friction cone it uses, and how unsure its contacts are."""


def antipodal_grasp(
    points: Floats,
    normals: Floats,
    uncertainty: Floats,
    opening: float = 0.085,
    friction: float = 0.5,
    up: Floats | None = None,
    most_risk: float = 3.0,
) -> Grasp | None:
    """The safest pair of contacts whose line lies in both friction cones, if there is any.

    Given `up`, no finger reaches under the object. In simulation, a grasp riskier than the default
    `most_risk` fails more often than it holds.
    """
    if len(points) < 2:
        return None
    rows = subsample(np.c_[points - points[0], normals, uncertainty], _CANDIDATES)
    places, outward = rows[:, :3], rows[:, 3:6]
    chords = places[:, None] - places
    widths = lengths(chords)
    patches = widths < _FINGER
    # On an edge the normals round a contact disagree, and a small error changes the face.
    means = patches @ rows / patches.sum(1, keepdims=True)
    pooled, sigma = means[:, 3:6], means[:, 6]
    bend = np.arccos(lengths(pooled).clip(0, 1))
    lean = np.arccos(np.einsum("abi,ai->ab", unit(chords), unit(pooled)).clip(-1, 1))
    cone = np.arctan(friction)
    risk = (lean + bend[:, None]) / cone + (sigma / _RISKY_UNCERTAINTY)[:, None]
    allowed = (lean < cone) & (widths + sigma + sigma[:, None] < opening)
    if up is not None:
        allowed &= (outward @ up > -0.7)[:, None]
    risk = np.where(allowed & allowed.T, risk + risk.T, np.inf)
    pair = np.unravel_index(risk.argmin(), risk.shape)
    grasp = Grasp(points[0] + places[list(pair)], float(risk[pair]))
    return grasp if grasp.risk < most_risk else None
