"""sensor_msgs/Image and CameraInfo: depth in metres, masks, and intrinsics."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import numpy.typing as npt

from pointmac_ros.errors import InputError
from pointmac_ros.geometry.arrays import Floats, Ints
from pointmac_ros.messages.records import MOST_CLOUD_POINTS
from pointmac_ros.pipeline.segmentation.images import Camera

_DEPTHS = {"32FC1": "f4", "16UC1": "u2", "mono16": "u2"}
_MASKS = {"mono8": "u1", "8UC1": "u1", "mono16": "u2", "16UC1": "u2", "16SC1": "i2", "32SC1": "i4"}
_FARTHEST_PIXEL = 1e9


def view_depth(message: Any) -> npt.NDArray[Any]:
    return _view(message, _DEPTHS, "depth")


def view_mask(message: Any) -> Ints:
    return _view(message, _MASKS, "mask")


def metres_of(depth: npt.NDArray[Any]) -> Floats:
    """Whole numbers are millimetres (REP 118), and the largest means out of range."""
    return depth if depth.dtype.kind == "f" else np.where(depth == 0xFFFF, 0, depth) / 1000


def camera_of(info: Any, shape: tuple[int, ...]) -> Camera:
    """For a rectified depth image of the given shape."""
    projection = np.reshape(info.p, (3, 4))
    matrix = projection if projection[0, 0] else np.reshape(info.k, (3, 3))
    (fx, _, cx), (_, fy, cy) = matrix[:2, :3]
    if not (np.isfinite(matrix).all() and fx > 0 and fy > 0):
        raise InputError("camera_info has no focal length; is the camera calibrated?")
    if not (min(fx, fy) > 1e-3 and max(map(abs, (fx, fy, cx, cy))) < _FARTHEST_PIXEL):
        raise InputError(f"camera_info has fx {fx:g}, fy {fy:g}, cx {cx:g}, cy {cy:g}: not pixels")
    across, down, roi = max(info.binning_x, 1), max(info.binning_y, 1), info.roi
    height, width = (roi.height or info.height) // down, (roi.width or info.width) // across
    if (height, width) != shape:
        raise InputError(
            f"camera_info is for {width} × {height}, but the depth is {shape[1]} × {shape[0]}"
        )
    return Camera(fx / across, fy / down, (cx - roi.x_offset) / across, (cy - roi.y_offset) / down)


def _view(message: Any, kinds: Mapping[str, str], name: str) -> npt.NDArray[Any]:
    """(height, width), in constant time."""
    if message.encoding not in kinds:
        raise InputError(f"the {name} is {message.encoding!r}, and must be {', '.join(kinds)}")
    kind = np.dtype((">" if message.is_bigendian else "<") + kinds[message.encoding])
    height, width, step = message.height, message.width, message.step
    if not 0 < height * width <= MOST_CLOUD_POINTS:
        raise InputError(f"the {name} has {height * width} pixels, not 1 to {MOST_CLOUD_POINTS}")
    if step < width * kind.itemsize or len(message.data) != height * step:
        raise InputError(
            f"the {name} has {len(message.data)} bytes in rows of {step}, which does not suit "
            f"{width} × {height} pixels of {message.encoding}"
        )
    return np.ndarray((height, width), kind, message.data, strides=(step, kind.itemsize))
