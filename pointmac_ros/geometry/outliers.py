"""Telling an object's points from strays: mask bleed, flying pixels and wild returns.

Both tests use distances alone, so they give the same answer in any frame.
"""

import math

import numpy as np
import torch

from pointmac_ros.geometry.arrays import Floats, Mask, lengths
from pointmac_ros.geometry.neighbours import count_within
from pointmac_ros.geometry.thinning import spread_out

# A share of the points, nearest the centre, and the widest gap beyond them in radii of that share.
# The more points lie beyond a gap, the likelier they are the far end of an occluded object.
_WIDEST_GAPS = {0.97: 0.6, 0.8: 2.5}
_CROWD_RADIUS = 0.16  # in object sizes
_THINNEST_CROWD = 0.04  # of the median; the foot of a chair leg has about twice that
_WITNESSES = 2048


def before_gap(points: Floats) -> Mask:
    """Which of points (N, 3) are reached from the centre without crossing a wide empty shell."""
    radii = lengths(points - _geometric_median(spread_out(points, 256)))
    ordered, reach = np.sort(radii), np.inf
    for share, widest in _WIDEST_GAPS.items():
        outer = ordered[math.ceil(share * (len(radii) - 1)) :]
        reach = outer[:-1][np.diff(outer) > widest * outer[0]].min(initial=reach)
    return radii <= reach


def in_crowd(queries: Floats, points: Floats) -> Mask:
    """Which queries have a fair share of the points around them. Both are in object sizes."""
    witnesses = torch.from_numpy(spread_out(points, _WITNESSES))
    crowd = count_within(torch.from_numpy(queries)[None], witnesses[None], _CROWD_RADIUS)[0].numpy()
    return crowd >= _THINNEST_CROWD * np.median(crowd)


def _geometric_median(points: Floats) -> Floats:
    """Weiszfeld's iteration, which even one point at 1e30 cannot drag away."""
    apart = lengths(points[:32, None] - points)
    typical = np.median(apart, axis=1)
    centre, softening = points[typical.argmin()], max(typical.min() / 10, 1e-12)
    for _ in range(5):
        offsets = points - centre
        weights = 1 / (lengths(offsets) + softening)
        centre = centre + weights @ offsets / weights.sum()
    return centre
