"""Telling an object's points from strays: mask bleed, flying pixels and wild returns.

Both tests use distances alone, so they give the same answer in any frame.
"""

import numpy as np
import torch

from pointmac_ros.geometry.arrays import Floats, Mask, lengths
from pointmac_ros.geometry.neighbours import count_within

_BODY_SHARE = 0.9  # of the points, nearest the centre: never cut as lying beyond a gap
_WIDEST_GAP = 0.6  # in radii of that body
_CROWD_RADIUS = 0.16  # in object sizes
_THINNEST_CROWD = 0.04  # of the median; the foot of a chair leg has about twice that
_WITNESSES = 2048


def before_gap(points: Floats) -> Mask:
    """Which of points (N, 3) are reached from the centre without crossing a wide empty shell."""
    radii = lengths(points - _geometric_median(_spread(points, 256)))
    last_of_body = int(_BODY_SHARE * (len(radii) - 1))
    outer = np.sort(np.partition(radii, last_of_body)[last_of_body:])
    gaps = np.flatnonzero(np.diff(outer) > _WIDEST_GAP * outer[0])
    return radii <= outer[gaps[0] if len(gaps) else -1]


def in_crowd(queries: Floats, points: Floats) -> Mask:
    """Which queries have a fair share of the points around them. Both are in object sizes."""
    witnesses = torch.from_numpy(_spread(points, _WITNESSES))
    crowd = count_within(torch.from_numpy(queries)[None], witnesses[None], _CROWD_RADIUS)[0].numpy()
    return crowd >= _THINNEST_CROWD * np.median(crowd)


def _spread(points: Floats, count: int) -> Floats:
    """At most `count` points, at golden-ratio steps so as not to beat with an image's rows."""
    if len(points) <= count:
        return points
    return points[(np.arange(count) * 0.6180339887 % 1 * len(points)).astype(np.int64)]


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
