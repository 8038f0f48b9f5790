"""Telling an object's points from strays: mask bleed, flying pixels and wild returns.

The tests use distances alone, so they give the same answer in any frame.
"""

import math

import numpy as np

from pointmac_ros.geometry.arrays import Floats, Mask, dots, packed
from pointmac_ros.geometry.clouds import distances_from
from pointmac_ros.geometry.compiling import loose_kernel
from pointmac_ros.geometry.planes import heights
from pointmac_ros.geometry.ranks import bounds, median, trimmed_range
from pointmac_ros.geometry.sampling import subsample
from pointmac_ros.geometry.search import count_near, nearest_rows

# A share of the points, nearest the centre, and the widest gap beyond them in radii of that share.
# The more points lie beyond a gap, the likelier they are the far end of an occluded object.
WIDEST_GAPS = {0.97: 0.6, 0.8: 2.5}
RADIUS = 0.16  # in object sizes
LEAST_DENSITY = 0.04  # of the median; the foot of a chair leg has about twice that
SAMPLES = 2048
FLAT_SHARE = 0.45  # of its height: the most clearance that a flat object can spare
FLATTEST = 0.003  # metres; anything lower cannot be told from its support


def before_gap(points: Floats) -> Mask:
    """Which of points (N, 3) are reached from the centre without crossing a wide empty shell."""
    points = packed(points)
    radii = distances_from(points, _geometric_median(subsample(points, 256)))
    reach = farthest = radii.max()
    for share, widest in WIDEST_GAPS.items():
        inner = math.ceil(share * (len(radii) - 1))
        if np.count_nonzero(radii < farthest / (1 + widest)) > inner:  # else there is no room
            outer = np.sort(np.partition(radii, inner)[inner:])
            reach = outer[:-1][np.diff(outer) > widest * outer[0]].min(initial=reach)
    return radii <= reach


def has_neighbours(queries: Floats, points: Floats) -> Mask:
    """Which queries have enough of the points around them. Both are in object sizes."""
    samples = subsample(points, SAMPLES)
    usual = median(count_near(subsample(queries, 256), samples, RADIUS, SAMPLES))
    least = math.ceil(LEAST_DENSITY * usual)
    return count_near(queries, samples, RADIUS, least) >= least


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


def off_support(
    points: Floats,
    plane: Floats,
    clearance: float,
    suspects: Mask | None = None,
    reach: float = 1 / 3,
) -> Mask:
    """Which points are the object's rather than its support's.

    Within `clearance` of the support, a suspect counts only below the object's side, to within
    `reach` clearances. A flat object gets a smaller clearance, so that its top stays.
    """
    levels = heights(points, plane)
    top = bounds(subsample(levels, 256), 0.25)[1]
    clearance = min(clearance, FLAT_SHARE * top)
    low = levels < clearance
    rows = np.flatnonzero(low if suspects is None else low & suspects)
    kept = np.ones(len(points), bool)
    if top < FLATTEST or not len(rows):
        return kept
    side = subsample(points.compress(~low & (levels < 2 * clearance), axis=0), 512)
    kept[rows] = False
    if len(side):
        feet = points.take(rows, axis=0)
        apart = feet - side.take(nearest_rows(feet, side), axis=0)
        kept[rows] = dots(apart, apart) - dots(apart, plane[:3]) ** 2 < (reach * clearance) ** 2
    return kept
