"""sensor_msgs/Image, CompressedImage and CameraInfo: depth, masks and intrinsics."""

import struct
from collections.abc import Mapping
from typing import Any

import numpy as np
import numpy.typing as npt

from pointmac_ros.completion.limits import MOST_CLOUD_POINTS
from pointmac_ros.errors import InputError
from pointmac_ros.formats.images import decode_image, mask_of
from pointmac_ros.geometry.arrays import Ints
from pointmac_ros.geometry.depth_image import Camera
from pointmac_ros.pipeline.cameras import Lens, checked_camera, checked_depth, checked_pinhole

_DEPTHS = {"32FC1": "f4", "16UC1": "u2", "mono16": "u2"}
_MASKS = {"mono8": "u1", "8UC1": "u1", "mono16": "u2", "16UC1": "u2", "16SC1": "i2", "32SC1": "i4"}


def depth_of(message: Any) -> npt.NDArray[Any]:
    """Floats in metres, or whole millimetres."""
    if not _is_compressed(message):
        return _view(message, _DEPTHS, "depth")
    encoding, _, method = message.format.partition(";")
    if "compressedDepth" not in method or "rvl" in method or len(message.data) < 12:
        raise InputError(
            f"the depth is compressed as {message.format!r}; publish it as compressedDepth with "
            "png, or decompress it with image_transport's republish"
        )
    pixels = checked_depth(_decoded(message.data[12:], "depth"))
    if encoding.strip() != "32FC1":
        return pixels
    scale, offset = struct.unpack("<4xff", bytes(message.data[:12]))  # of the inverse depth
    with np.errstate(all="ignore"):
        return np.where(pixels > 0, scale / (pixels - offset), 0)


def labels_in(message: Any) -> Ints:
    if not _is_compressed(message):
        return _view(message, _MASKS, "mask")
    return mask_of(_decoded(message.data, "mask"))


def check_image(message: Any, role: str) -> None:
    """As far as constant time allows."""
    if not _is_compressed(message):
        _view(message, _DEPTHS if role == "depth" else _MASKS, role)


def lens_of(info: Any, shape: tuple[int, ...], rectified: bool) -> Lens:
    """For depth of the given shape. P describes a rectified image, and K and D a raw one."""
    projection, distortion = (
        np.reshape(info.p, (3, 4)),
        () if rectified else tuple(map(float, info.d)),
    )
    matrix = projection if projection[0, 0] and not any(distortion) else np.reshape(info.k, (3, 3))
    (fx, _, cx), (_, fy, cy) = matrix[:2, :3].tolist()
    across, down, roi = max(info.binning_x, 1), max(info.binning_y, 1), info.roi
    height, width = (roi.height or info.height) // down, (roi.width or info.width) // across
    if (height, width) != shape:
        raise InputError(
            f"camera_info is for {width} × {height}, but the depth is {shape[1]} × {shape[0]}; "
            "use the camera_info that goes with the depth"
        )
    camera = Camera(
        fx / across, fy / down, (cx - roi.x_offset) / across, (cy - roi.y_offset) / down
    )
    cropped = roi.width not in (0, info.width) or roi.height not in (0, info.height)
    camera = (
        checked_pinhole(camera, shape)
        if cropped
        else checked_camera(checked_pinhole(camera, shape).matrix, shape)
    )
    return Lens(camera, info.distortion_model, distortion)


def _is_compressed(message: Any) -> bool:
    return hasattr(message, "format")


def _decoded(data: Any, name: str) -> npt.NDArray[Any]:
    try:
        return decode_image(bytes(data))
    except InputError as error:
        raise InputError(f"the {name} cannot be decompressed: {error}") from error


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
