"""A depth image, kept as an image: only the pixels that are needed ever become points."""

from typing import Any, NamedTuple

import numpy as np
import numpy.typing as npt

from pointmac_ros.geometry.arrays import Floats, Ints, packed
from pointmac_ros.geometry.compiling import kernel
from pointmac_ros.geometry.free_space import FreeSpaceMap

_DEEPEST = 1e9  # metres


class Camera(NamedTuple):
    """A pinhole, in pixels. Its frame is optical: x right, y down, z forward."""

    fx: float
    fy: float
    cx: float
    cy: float

    @property
    def matrix(self) -> Floats:
        return np.array([[self.fx, 0, self.cx], [0, self.fy, self.cy], [0, 0, 1]])


class DepthImage(FreeSpaceMap):
    """Pixels are numbered along the rows."""

    def __init__(self, depth: npt.NDArray[Any], camera: Camera) -> None:
        """Floats are metres. Whole numbers are millimetres (REP 118), and 65535 is out of range."""
        if depth.dtype.kind == "f":
            self.depth = _in_metres(packed(depth, np.float32), 1.0, _DEEPEST)
        else:
            self.depth = _in_metres(depth.astype(np.float32, order="C"), 0.001, 65535.0)
        """(H, W) float32: metres along z, and 0 where nothing was measured."""
        self.camera, self.origin = Camera(*map(float, camera)), np.zeros(3)

    def measured(self) -> Ints:
        return np.flatnonzero(self.depth > 0)

    def points(self, pixels: Ints) -> Floats:
        return _back_project(self.depth, self.camera, packed(pixels, np.int64))

    def gaps(self, points: Floats) -> Floats:
        return _gaps(self.depth, self.camera, packed(points))


@kernel
def _in_metres(depth: Floats, unit: float, beyond: float) -> Floats:
    out = np.empty(depth.shape, np.float32)
    source, target = depth.ravel(), out.ravel()
    for i in range(len(source)):
        valid = (source[i] > 0) & (source[i] < np.float32(beyond))
        target[i] = source[i] * np.float32(unit) if valid else np.float32(0)
    return out


@kernel
def _back_project(depth: Floats, camera: Camera, pixels: Ints) -> Floats:
    points, width = np.empty((len(pixels), 3)), np.uint32(depth.shape[1])
    across, down = 1 / camera.fx, 1 / camera.fy
    for i, pixel in enumerate(pixels):
        row, column = np.uint32(pixel) // width, np.uint32(pixel) % width
        points[i, 2] = z = depth[row, column]
        points[i, 0], points[i, 1] = (column - camera.cx) * across * z, (row - camera.cy) * down * z
    return points


@kernel
def _gaps(depth: Floats, camera: Camera, points: Floats) -> Floats:
    """By the nearest of the four pixels round each point, so that an outline is not shaved."""
    gaps, (height, width) = np.full(len(points), np.nan), depth.shape
    for i in range(len(points)):
        x, y, z = points[i, 0], points[i, 1], points[i, 2]
        u, v = camera.fx * x / z + camera.cx, camera.fy * y / z + camera.cy
        if z > 0 and 0 <= u < width - 1 and 0 <= v < height - 1:
            nearest = np.inf
            for corner in range(4):
                hit = depth[int(v) + corner // 2, int(u) + corner % 2]
                nearest = hit if 0 < hit < nearest else nearest
            if nearest < np.inf:
                gaps[i] = (nearest / z - 1) * np.sqrt(x * x + y * y + z * z)
    return gaps
