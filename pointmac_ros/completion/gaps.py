"""Which samples of the predicted surface become inferred points. All is in the object's frame."""

from collections.abc import Callable

import numpy as np

from pointmac_ros.completion.limits import Limits
from pointmac_ros.geometry.arrays import Floats, as_columns, lengths
from pointmac_ros.geometry.neighbours import k_nearest_columns
from pointmac_ros.geometry.planes import heights
from pointmac_ros.geometry.ranks import median
from pointmac_ros.geometry.slabs import count_near

Sampler = Callable[[int], Floats]
"""At least so many samples (M, 7) of an object's surface: position, normal and uncertainty."""

_GAP = 0.02  # an inferred point nearer than this to a measured one adds nothing
_SMALLEST_SHARE = 1 / 16  # of the surface; a smaller gap is not worth crowding with points
_WITNESSES = 2048
_COMPANY = 6  # witnesses that a point needs around it
_REACH = 6.0  # within this many times the distance at which a typical point finds them


def fill_gaps(sample: Sampler, measured: Floats, plane: Floats | None, limits: Limits) -> Floats:
    count, wanted = limits.surface_points, limits.min_inferred_points
    witnesses = sample(_WITNESSES)[:, :3]
    while True:
        inferred = _without_strays(_in_gaps(sample(count), measured, plane), witnesses)
        if len(inferred) >= wanted or count * _SMALLEST_SHARE >= wanted:
            return inferred
        count *= 2


def _in_gaps(surface: Floats, measured: Floats, plane: Floats | None) -> Floats:
    if plane is not None:
        surface = _above(surface, plane, measured)
    return surface.compress(count_near(surface[:, :3], measured, _GAP, 1) == 0, axis=0)


def _without_strays(inferred: Floats, witnesses: Floats) -> Floats:
    """Where depth is ambiguous the network hedges with a thin spray, which would inflate boxes."""
    some = witnesses[::31]
    farthest = k_nearest_columns(as_columns(some), as_columns(witnesses), _COMPANY + 1)[:, -1]
    reach = _REACH * median(lengths(witnesses[farthest] - some))
    company = count_near(inferred[:, :3], witnesses, reach, _COMPANY + 1)
    return inferred.compress(company > _COMPANY, axis=0)


def _above(surface: Floats, plane: Floats, measured: Floats) -> Floats:
    """Lift samples onto the support, or onto the lowest measured point if that lies deeper."""
    depths = min(0, heights(measured, plane).min()) - heights(surface[:, :3], plane)
    lifted, sunk = surface.copy(), np.flatnonzero(depths > 0)
    lifted[sunk, :3] += depths[sunk, None] * plane[:3]
    return lifted
