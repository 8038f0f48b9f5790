"""Telling an object's points from strays: mask bleed, flying pixels and wild returns.

Both tests use distances alone, so they give the same answer in any frame.
"""

import math

import numpy as np

from pointmac_ros.geometry.arrays import Floats, Mask, packed
from pointmac_ros.geometry.clouds import distances_from
from pointmac_ros.geometry.compiling import loose_kernel
from pointmac_ros.geometry.ranks import median, trimmed_range
from pointmac_ros.geometry.slabs import count_near
from pointmac_ros.geometry.thinning import spread_out

# A share of the points, nearest the centre, and the widest gap beyond them in radii of that share.
# The more points lie beyond a gap, the likelier they are the far end of an occluded object.
_WIDEST_GAPS = {0.97: 0.6, 0.8: 2.5}
_CROWD_RADIUS = 0.16  # in object sizes
_THINNEST_CROWD = 0.04  # of the median; the foot of a chair leg has about twice that
_WITNESSES = 2048


def before_gap(points: Floats) -> Mask:
    """Which of points (N, 3) are reached from the centre without crossing a wide empty shell."""
    points = packed(points)
    radii = distances_from(points, _geometric_median(spread_out(points, 256)))
    reach = farthest = radii.max()
    for share, widest in _WIDEST_GAPS.items():
        inner = math.ceil(share * (len(radii) - 1))
        if np.count_nonzero(radii < farthest / (1 + widest)) > inner:  # else there is no room
            outer = np.sort(np.partition(radii, inner)[inner:])
            reach = outer[:-1][np.diff(outer) > widest * outer[0]].min(initial=reach)
    return radii <= reach


def in_crowd(queries: Floats, points: Floats) -> Mask:
    """Which queries have a fair share of the points around them. Both are in object sizes."""
    witnesses = spread_out(points, _WITNESSES)
    usual = median(count_near(spread_out(queries, 256), witnesses, _CROWD_RADIUS, _WITNESSES))
    least = math.ceil(_THINNEST_CROWD * usual)
    return count_near(queries, witnesses, _CROWD_RADIUS, least) >= least


@loose_kernel
def _geometric_median(points: Floats) -> Floats:
    """Weiszfeld's iteration, which even one point at 1e30 cannot drag away."""
    centre, typical = points[0].copy(), np.inf
    for start in points[:32]:
        apart = distances_from(points, start)
        low, high = trimmed_range(apart, (len(points) - 1) // 2)
        if (low + high) / 2 < typical:
            centre, typical = start.copy(), (low + high) / 2
    for _ in range(5):
        apart = distances_from(points, centre)
        for axis in range(3):
            pull = total = 0.0
            for i in range(len(points)):
                weight = 1 / (apart[i] + max(typical / 10, 1e-12))
                pull, total = pull + weight * (points[i, axis] - centre[axis]), total + weight
            centre[axis] += pull / total
    return centre
