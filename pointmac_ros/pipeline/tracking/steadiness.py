"""Boxes that keep their axes from frame to frame."""

from itertools import permutations, product

import numpy as np

from pointmac_ros.completion.result import Completion, Status
from pointmac_ros.geometry.arrays import Floats, cross, unit
from pointmac_ros.geometry.boxes import Box, box_along

_FLIPS = [
    np.eye(3)[:, order] * signs
    for order in permutations(range(3))
    for signs in product([1, -1], repeat=3)
]
_SYMMETRIES = np.array([flip for flip in _FLIPS if np.linalg.det(flip) > 0])
_UPRIGHT_SYMMETRIES = _SYMMETRIES[_SYMMETRIES[:, 2, 2] == 1]
_WORTH_TURNING = 1.1  # a round object's tightest box points anywhere, and would spin


def steadied(result: Completion, before: Floats, upright: bool) -> Box:
    """The result's box, with the axes nearest to those that it had `before`."""
    box = result.box
    symmetries = _UPRIGHT_SYMMETRIES if upright else _SYMMETRIES
    best = symmetries[np.einsum("sij,ij->s", box.rotation @ symmetries, before).argmax()]
    turned = Box(box.center, box.rotation @ best, box.size @ np.abs(best))
    if result.status is Status.OUT_OF_TIME:
        return turned
    if upright:
        up = turned.rotation[:, 2]
        if abs(before[:, 0] @ up) > 0.5:
            return turned
        side = unit(cross(up, before[:, 0]))
        before = np.array([cross(side, up), side, up]).T
    unturned = box_along(before, result.points, result.observed)
    return unturned if unturned.size.prod() <= _WORTH_TURNING * box.size.prod() else turned
