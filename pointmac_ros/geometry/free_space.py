"""What a sensor measured along each ray, and so which space it saw to be empty."""

from abc import ABC, abstractmethod

import numpy as np

from pointmac_ros.geometry.arrays import Floats, Ints, Mask, packed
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
            _note_nearest(ranges, *_rays(packed(self._points).ravel(), self.origin))
            self._ranges = ranges
        return _gaps(self._ranges, *_rays(packed(points).ravel(), self.origin))


@kernel
def _note_nearest(ranges: Floats, cells: Ints, distances: Floats) -> None:
    for i in range(len(cells)):
        nearest, distance = ranges[cells[i]], np.float32(distances[i])
        ranges[cells[i]] = min(nearest if nearest > 0 else distance, distance)


@kernel
def _gaps(ranges: Floats, cells: Ints, distances: Floats) -> Floats:
    gaps = np.empty(len(cells))
    for i in range(len(cells)):
        gaps[i] = ranges[cells[i]] - distances[i] if ranges[cells[i]] > 0 else np.nan
    return gaps


@kernel
def _rays(flat: Floats, origin: Floats) -> tuple[Ints, Floats]:
    """Each point's cell and range. Apart from the look-ups, this loop vectorises."""
    cells, distances = np.empty(len(flat) // 3, np.uint32), np.empty(len(flat) // 3)
    origin_x, origin_y, origin_z = origin
    for i in range(len(cells)):
        x, y, z = flat[3 * i] - origin_x, flat[3 * i + 1] - origin_y, flat[3 * i + 2] - origin_z
        along, u, v, face = z, x, y, 0
        if abs(u) > abs(along):
            along, u, face = x, z, 2
        if abs(v) > abs(along):
            along, u, v, face = y, x, z, 4
        scale = (_CELLS / 2 - 1e-6) / max(abs(along), 1e-30)
        row, column = _index(u * scale + _CELLS / 2), _index(v * scale + _CELLS / 2)
        cells[i] = ((face + (along < 0)) * _CELLS + row) * _CELLS + column
        distances[i] = np.sqrt(x * x + y * y + z * z)
    return cells, distances


@kernel
def _index(place: float) -> np.int32:
    """Clamped, so that not even a point with NaN is looked up outside the map."""
    return np.int32(place if 0 < place < _CELLS else 0.0)
