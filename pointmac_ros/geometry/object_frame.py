"""An object's own frame, found from what a robot knows and never from the complete shape."""

import math
from dataclasses import dataclass

import numpy as np

from pointmac_ros.geometry.arrays import Floats, cross, dots, lengths, unit
from pointmac_ros.geometry.clouds import moments, transformed

_STEEPEST_VIEW = 0.05  # the sine of the angle from vertical below which a view gives no heading
_TIE_BREAKERS = 256


@dataclass(frozen=True)
class ObjectFrame:
    """Centred on the points, about one unit across, z up and x away from the sensor."""

    centre: Floats
    rotation: Floats
    """The frame's axes as columns."""
    size: float
    """Twice the points' RMS radius, in metres."""

    @classmethod
    def fit(cls, points: Floats, up: Floats | None, sensor: Floats | None) -> "ObjectFrame":
        """The points' principal axes stand in for a hint that is missing or says nothing."""
        centre, covariance = moments(points)
        size = 2 * math.sqrt(max(covariance.trace(), 0))
        view: Floats = np.zeros(3) if sensor is None else centre - sensor
        view = unit(view) if lengths(view) > 1e-6 * size else np.zeros(3)
        if up is None:
            up = _widest_direction(points - centre, covariance, across=view)
        forward: Floats = view - (view @ up) * up
        if lengths(forward) < _STEEPEST_VIEW:
            offsets = points - centre
            forward = cross(_widest_direction(offsets, covariance, across=up), up)
            # The sensor sees the side that bulges towards it, so turn the hollow side forward.
            forward = forward * _leaning(dots(offsets, forward), lengths(offsets) ** 2)
        forward = unit(forward)
        return cls(centre, np.array([forward, cross(up, forward), up]).T, max(size, 1e-9))

    def to_local(self, points: Floats) -> Floats:
        return transformed(points, self.rotation / self.size, before=self.centre)

    def to_world(self, points: Floats) -> Floats:
        return transformed(points, self.rotation.T * self.size, after=self.centre)

    def plane_to_local(self, plane: Floats) -> Floats:
        height = plane[:3] @ self.centre + plane[3]
        return np.append(plane[:3] @ self.rotation, height / self.size)


def _widest_direction(offsets: Floats, covariance: Floats, across: Floats) -> Floats:
    """The main axis of the points among those at right angles to `across` (a unit or zero)."""
    flatten = np.eye(3) - np.outer(across, across)
    spread = flatten @ covariance @ flatten
    # The identity term keeps the answer off `across` when the points have no spread at all.
    axis = np.linalg.eigh(spread / (np.trace(spread) + 1e-30) + flatten)[1][:, -1]
    along = dots(offsets, axis)
    return axis * _leaning(along, along**2)


def _leaning(along: Floats, weights: Floats) -> float:
    """The sign of the weighted mean. In a symmetric cloud the points' order breaks the tie."""
    some = along[:_TIE_BREAKERS]
    tie_break = 1e-4 * weights.mean() * (some @ np.cos(np.arange(len(some)) ** 2.0))
    return 1.0 if dots(along, weights) + tie_break >= 0 else -1.0
