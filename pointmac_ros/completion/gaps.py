"""Which samples of the predicted surface become inferred points. All is in the object's frame."""

from collections.abc import Callable

import numpy as np
import torch

from pointmac_ros.completion.limits import Limits
from pointmac_ros.geometry.arrays import Floats, lengths
from pointmac_ros.geometry.neighbours import count_within, gather, k_nearest, nearest_rows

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
    points = surface[:, :3] if plane is None else _above(surface[:, :3], plane, measured)
    missing = lengths(points - measured[nearest_rows(points, measured)]) > _GAP
    return np.c_[points, surface[:, 3:]][missing]


def _without_strays(inferred: Floats, witnesses: Floats) -> Floats:
    """Where depth is ambiguous the network hedges with a thin spray, which would inflate boxes."""
    points, crowd = (torch.from_numpy(part[None, :, :3]) for part in (inferred, witnesses))
    some = crowd[:, ::15]
    farthest = gather(crowd, k_nearest(some, crowd, _COMPANY + 1)[..., -1])
    reach = _REACH * float((farthest - some).norm(dim=-1).median())
    return inferred[count_within(points, crowd, reach)[0].numpy() > _COMPANY]


def _above(predicted: Floats, plane: Floats, measured: Floats) -> Floats:
    """Lift points onto the support, or onto the lowest measured point if that lies deeper."""
    floor = min(-plane[3], (measured @ plane[:3]).min())
    return predicted + np.outer(np.maximum(floor - predicted @ plane[:3], 0), plane[:3])
