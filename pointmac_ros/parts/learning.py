"""Making a part from an object that was seen from all round, and improving it later."""

import numpy as np

from pointmac_ros.completion.result import Completion
from pointmac_ros.geometry.arrays import Floats, lengths, unit
from pointmac_ros.geometry.poses import Pose
from pointmac_ros.geometry.search import count_near, nearest_rows
from pointmac_ros.parts.part import KnownPart
from pointmac_ros.parts.search import Candidate, Observation

_WIDEST_GAP = np.radians(130)  # between two neighbouring views
_LEAST_MEASURED = 0.5  # of the surface
_WORST_SCATTER = 0.012  # of the object's size; views that were fitted badly scatter more
_LEAST_NEW = 0.02  # of a part's points, for a sighting to be worth saving


def is_all_round(origins: Floats, up: Floats | None) -> bool:
    """Of sensors' positions (N, 3) about the object."""
    axis = unit(unit(origins).sum(0) + 1e-9) if up is None else up
    x, y = (origins @ np.linalg.svd(axis[None])[2][1:].T).T
    bearings = np.sort(np.arctan2(y, x))
    return bool(np.diff(bearings, append=bearings[0] + 2 * np.pi).max() < _WIDEST_GAP)


def learned(name: str, completion: Completion) -> KnownPart | None:
    """About its box. None if it was measured too little, or too roughly."""
    own = completion.moved(Pose(completion.box.rotation, completion.box.center).inverse())
    part = KnownPart.of(name, own.points, own.normals, own.uncertainty, own.observed)
    good = (
        part.measured[:512].mean() > _LEAST_MEASURED
        and own.uncertainty[0] < _WORST_SCATTER * part.size
    )
    return part if good else None


def improved(candidate: Candidate, seen: Observation) -> KnownPart | None:
    """With this sighting's points in place of inferred ones. None if it adds next to nothing."""
    (part, pose), result = candidate, seen.completion
    points = pose.apply(result.points[result.observed])
    nearest = nearest_rows(points, part.points)
    near = lengths(points - part.points[nearest]) < 3 * (part.uncertainty[nearest] + seen.noise)
    new = near & ~part.measured[nearest]
    if len(np.unique(nearest[new])) < _LEAST_NEW * len(part.points):
        return None
    kept = part.measured | (count_near(part.points, points[new], 0.03 * part.size, 1) == 0)
    normals = np.concatenate([part.normals[kept], pose.turn(result.normals[result.observed][new])])
    return KnownPart.of(
        part.name,
        part.to_own.apply(np.concatenate([part.points[kept], points[new]])),
        part.to_own.turn(normals),
        np.append(part.uncertainty[kept], result.uncertainty[result.observed][new]),
        np.append(part.measured[kept], np.ones(new.sum(), bool)),
    )
