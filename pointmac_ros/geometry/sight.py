"""What a sensor saw along each direction, and so which space it saw to be empty."""

import numpy as np

from pointmac_ros.geometry.arrays import Floats, Ints, Mask, kernel, lengths

_CELLS = 500  # along a face of a cube map: 4 mrad, a little over a depth camera's pixel


class Sight:
    """The nearest return in each small bundle of rays. Where there is none, nothing is known."""

    def __init__(self, points: Floats, origin: Floats) -> None:
        self.origin = origin
        rays = points - origin
        self._ranges = _nearest_in_cells(_cells(rays), lengths(rays), 6 * _CELLS**2)

    def clearance(self, points: Floats) -> Floats:
        """How far behind each point the sensor's ray ended, less what noise explains, or NaN."""
        rays = points - self.origin
        measured, ranges = self._ranges[_cells(rays)], lengths(rays)
        behind = np.where(measured > 0, measured, np.nan) - ranges
        return np.sign(behind) * np.maximum(np.abs(behind) - 0.003 - 0.005 * ranges, 0)

    def passes_through(self, points: Floats) -> Mask:
        return self.clearance(points) > 0


@kernel
def _cells(rays: Floats) -> Ints:
    cells = np.empty(len(rays), np.int64)
    for i in range(len(rays)):
        along, u, v, face = rays[i, 2], rays[i, 0], rays[i, 1], 0
        if abs(u) > abs(along):
            along, u, face = u, along, 2
        if abs(v) > abs(along):
            along, u, v, face = v, rays[i, 0], rays[i, 2], 4
        scale = (_CELLS / 2 - 1e-6) / max(abs(along), 1e-30)
        row, column = int(u * scale + _CELLS / 2), int(v * scale + _CELLS / 2)
        cells[i] = ((face + (along < 0)) * _CELLS + row) * _CELLS + column
    return cells


@kernel
def _nearest_in_cells(cells: Ints, ranges: Floats, count: int) -> Floats:
    nearest = np.zeros(count, np.float32)
    for i, cell in enumerate(cells):
        if nearest[cell] == 0 or ranges[i] < nearest[cell]:
            nearest[cell] = ranges[i]
    return nearest
