"""What a sensor saw along each direction, and so which space it saw to be empty."""

import numpy as np

from pointmac_ros.geometry.arrays import Floats, Mask, packed
from pointmac_ros.geometry.compiling import kernel

_CELLS = 500  # along a face of a cube map: 4 mrad, a little over a depth camera's pixel
_NOISE, _NOISE_PER_METRE = 0.003, 0.005


class Sight:
    """The nearest return in each small bundle of rays. Where there is none, nothing is known."""

    def __init__(self, points: Floats, origin: Floats) -> None:
        self.origin = packed(origin)
        # NumPy's zeros take no time for the pages that no ray falls in.
        self._ranges = np.zeros(6 * _CELLS**2, np.float32)
        _note_nearest(self._ranges, packed(points), self.origin)

    def clearance(self, points: Floats) -> Floats:
        """How far behind each point the sensor's ray ended, less what noise explains, or NaN."""
        return _clearance(self._ranges, packed(points), self.origin)

    def passes_through(self, points: Floats) -> Mask:
        return self.clearance(points) > 0


@kernel
def _note_nearest(ranges: Floats, points: Floats, origin: Floats) -> None:
    for i in range(len(points)):
        cell, distance = _ray(points, i, origin)
        ranges[cell] = min(ranges[cell], distance) if ranges[cell] else distance


@kernel
def _clearance(ranges: Floats, points: Floats, origin: Floats) -> Floats:
    clearance = np.full(len(points), np.nan)
    for i in range(len(points)):
        cell, distance = _ray(points, i, origin)
        if ranges[cell] > 0:
            behind, noise = ranges[cell] - distance, _NOISE + _NOISE_PER_METRE * distance
            clearance[i] = behind - min(max(behind, -noise), noise)
    return clearance


@kernel
def _ray(points: Floats, i: int, origin: Floats) -> tuple[int, float]:
    """A point's cell and range."""
    x, y, z = points[i, 0] - origin[0], points[i, 1] - origin[1], points[i, 2] - origin[2]
    along, u, v, face = z, x, y, 0
    if abs(u) > abs(along):
        along, u, face = x, z, 2
    if abs(v) > abs(along):
        along, u, v, face = y, x, z, 4
    scale = (_CELLS / 2 - 1e-6) / max(abs(along), 1e-30)
    row, column = int(u * scale + _CELLS / 2), int(v * scale + _CELLS / 2)
    return ((face + (along < 0)) * _CELLS + row) * _CELLS + column, np.sqrt(x * x + y * y + z * z)
