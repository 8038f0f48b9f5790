"""Closed shapes round uncertain points, simple enough for a motion planner's collision checks."""

from typing import NamedTuple

import numpy as np

from pointmac_ros.geometry.arrays import Floats, Ints

_SIDES, _RINGS = 16, 9
_ANGLES = 2 * np.pi * np.arange(_SIDES) / _SIDES
COMPASS = np.stack([np.cos(_ANGLES), np.sin(_ANGLES)])
"""(2, sides): the directions in which a convex outline is measured."""


class Mesh(NamedTuple):
    vertices: Floats
    triangles: Ints
    """Anticlockwise from outside."""


def padded_bounds(points: Floats, radii: Floats, floor: float) -> tuple[Floats, Floats]:
    """The corners of the box that holds a ball round each point, cut off below z = `floor`."""
    low, high = (points - radii[:, None]).min(0), (points + radii[:, None]).max(0)
    low[2] = max(low[2], min(floor, high[2] - 1e-3))
    return low, high


def lofted_hull(points: Floats, radii: Floats, floor: float) -> Mesh:
    """Convex rings, stacked along z, that hold a ball round each point above z = `floor`.

    Unlike a convex hull it narrows at a bottle's neck, and its size is fixed.
    """
    low, high = padded_bounds(points, radii, floor)
    levels, spacing = np.linspace(low[2], high[2], _RINGS, retstep=True)
    reaches = points[:, :2] @ COMPASS + radii[:, None]
    # A ring holds the slabs on both its sides, so whatever is drawn between two rings does too.
    apart = np.abs(points[:, 2] - levels[:, None]) - radii
    held = apart <= np.maximum(spacing, apart.min(1, keepdims=True))
    sides = np.stack([reaches[members].max(0) for members in held])
    # Each corner is where one side meets the next.
    following, step = np.roll(sides, -1, axis=1), _ANGLES[1]
    along = (following - sides * np.cos(step)) / np.sin(step)
    x, y = sides * COMPASS[0] - along * COMPASS[1], sides * COMPASS[1] + along * COMPASS[0]
    rings = np.dstack([x, y, np.broadcast_to(levels[:, None], x.shape)])
    return Mesh(np.vstack([*rings, rings[0].mean(0), rings[-1].mean(0)]), _triangles())


def _triangles() -> Ints:
    here = np.arange(_RINGS * _SIDES).reshape(_RINGS, _SIDES)
    ahead = np.roll(here, -1, axis=1)
    corners = [
        (here[:-1], ahead[:-1], ahead[1:]),
        (here[:-1], ahead[1:], here[1:]),
        (np.full(_SIDES, here.size), ahead[0], here[0]),
        (np.full(_SIDES, here.size + 1), here[-1], ahead[-1]),
    ]
    return np.vstack([np.stack(three, axis=-1).reshape(-1, 3) for three in corners])
