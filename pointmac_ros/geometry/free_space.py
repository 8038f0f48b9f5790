"""What a sensor measured along each ray, and so which space it saw to be empty."""

from abc import ABC, abstractmethod

import numpy as np

from pointmac_ros.geometry.arrays import Floats, Mask, packed
from pointmac_ros.geometry.clouds import distances_from
from pointmac_ros.geometry.compiling import kernel

_CELLS = 500  # along a face of a cube map: 4 mrad, a little over a depth camera's pixel
_NOISE, _NOISE_PER_METRE = 0.003, 0.005


class FreeSpaceMap(ABC):
    origin: Floats

    @abstractmethod
    def gaps(self, points: Floats) -> Floats:
        """How far behind each point the ray through it ended. NaN where nothing was measured."""

    def clearance(self, points: Floats) -> Floats:
        """The gaps, less what noise explains: positive in free space, negative if occluded."""
        gaps = self.gaps(points)
        noise = _NOISE + _NOISE_PER_METRE * distances_from(packed(points), self.origin)
        return gaps - np.minimum(np.maximum(gaps, -noise), noise)

    def passes_through(self, points: Floats) -> Mask:
        return self.clearance(points) > 0


class CubeMap(FreeSpaceMap):
    """For an unorganised cloud: the nearest return in each small bundle of rays."""

    def __init__(self, points: Floats, origin: Floats) -> None:
        self.origin, self._points = packed(origin), points
        self._ranges: Floats | None = None

    def gaps(self, points: Floats) -> Floats:
        if self._ranges is None:
            # NumPy's zeros take no time for the pages that no ray falls in.
            ranges = np.zeros(6 * _CELLS**2, np.float32)
            _note_nearest(ranges, packed(self._points), self.origin)
            self._ranges = ranges
        return _gaps(self._ranges, packed(points), self.origin)


@kernel
def _note_nearest(ranges: Floats, points: Floats, origin: Floats) -> None:
    for i in range(len(points)):
        cell, distance = _ray(points, i, origin)
        ranges[cell] = min(ranges[cell], distance) if ranges[cell] else distance


@kernel
def _gaps(ranges: Floats, points: Floats, origin: Floats) -> Floats:
    gaps = np.empty(len(points))
    for i in range(len(points)):
        cell, distance = _ray(points, i, origin)
        gaps[i] = ranges[cell] - distance if ranges[cell] > 0 else np.nan
    return gaps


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
