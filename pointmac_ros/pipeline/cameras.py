"""Depth, masks and intrinsics as people give them: checked against each other, and rectified."""

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import numpy.typing as npt

from pointmac_ros.completion.cluster import checked_hint
from pointmac_ros.completion.limits import MOST_CLOUD_POINTS
from pointmac_ros.errors import InputError, input_log, one_line
from pointmac_ros.geometry.arrays import Floats, Ints, Mask, packed
from pointmac_ros.geometry.depth_image import Camera
from pointmac_ros.pipeline.settings import Settings

_WIDEST_VIEW = np.tan(np.radians(85))  # from the axis to the image's edge
_OFF_CENTRE = 0.2  # of the half-width; calibration moves the principal point by far less


def checked_depth(depth: npt.ArrayLike) -> npt.NDArray[Any]:
    pixels = _array("depth", depth)
    pixels = pixels[..., 0] if pixels.shape[2:] == (1,) else pixels
    if pixels.ndim != 2 or not 0 < pixels.size <= MOST_CLOUD_POINTS:
        raise InputError(
            f"depth must have shape (H, W) and 1 to {MOST_CLOUD_POINTS} pixels, not "
            f"{pixels.shape}; a colour picture of depth holds no distances"
        )
    if pixels.dtype.kind not in "fiu" or pixels.itemsize == 1:
        raise InputError(
            f"depth must be floats in metres or uint16 in millimetres, not {pixels.dtype}"
        )
    return pixels


def checked_camera(K: npt.ArrayLike, shape: tuple[int, ...]) -> Camera:
    """For an image of this shape, which the matrix itself does not state."""
    (fx, skew, cx), (lower, fy, cy), last = checked_hint("K", K, (3, 3)).tolist()
    if [lower, *last] != [0, 0, 0, 1] or abs(skew) > 0.01 * abs(fx):
        raise InputError("K must be [[fx, 0, cx], [0, fy, cy], [0, 0, 1]]; is it transposed?")
    camera, (height, width) = checked_pinhole(Camera(fx, fy, cx, cy), shape), shape
    across, down = (2 * cx + 1) / width, (2 * cy + 1) / height
    # A crop moves the principal point too, but seldom alike along both axes.
    if min(across, down) > 1 + _OFF_CENTRE or max(across, down) < 1 - _OFF_CENTRE:
        input_log.warning(
            "the intrinsics look like those of a %.0f × %.0f image, but the depth is %d × %d; "
            "unless the depth was cropped, scale them to its size",
            *(2 * cx + 1, 2 * cy + 1, width, height),
        )
    return camera


def checked_pinhole(camera: Camera, shape: tuple[int, ...]) -> Camera:
    fx, fy, cx, cy = camera
    if not (np.isfinite(camera).all() and fx > 0 and fy > 0):
        raise InputError("the intrinsics have no focal length; is the camera calibrated?")
    reach = max(abs(cx), abs(shape[1] - cx)) / fx, max(abs(cy), abs(shape[0] - cy)) / fy
    if max(reach) > _WIDEST_VIEW or max(fx, fy) > 1e9:
        raise InputError(
            f"the intrinsics fx {fx:g}, fy {fy:g}, cx {cx:g}, cy {cy:g} are not in pixels"
        )
    return camera


def checked_labels(labels: npt.ArrayLike, shape: tuple[int, ...]) -> Ints:
    """From labels or a stack of masks. Where masks overlap, the smaller one wins."""
    given = _array("labels", labels)
    given = given[..., 0] if given.shape == (*shape, 1) else given
    if given.shape == (0,) and shape != (0,):  # an empty list of masks
        return np.zeros(shape, np.int64)
    if given.shape[1:] == shape:
        if given.dtype != bool and len(np.unique(given)) > 2:
            raise InputError("a stack of masks must be boolean; threshold it, as in masks > 0.5")
        merged, masks = np.zeros(shape, np.int64), given.astype(bool)
        for index in np.argsort([-np.count_nonzero(mask) for mask in masks], kind="stable"):
            merged[masks[index]] = index + 1
        return merged
    if given.shape != shape:
        raise InputError(
            f"labels must have shape {shape}, or be a stack of such masks, not {given.shape}"
            + "; use depth that is aligned to the segmented image" * (len(shape) == 2)
        )
    whole = given.dtype.kind in "biu" or (
        given.dtype.kind == "f" and (given == given.round()).all()
    )
    if not whole or (given.dtype.kind == "f" and np.isinf(given).any()):
        raise InputError("labels must be whole numbers, one for each object; threshold any scores")
    return packed(given, np.int64)


class Lens(NamedTuple):
    """A camera with distortion, as sensor_msgs/CameraInfo states it."""

    camera: Camera
    model: str = ""
    coefficients: tuple[float, ...] = ()

    def distort(self, x: Floats, y: Floats) -> tuple[Floats, Floats]:
        """Where the rays (x, y, 1) fall, in pixels."""
        r2 = x * x + y * y
        k1, k2, p1, p2, k3, k4, k5, k6 = (*self.coefficients, *[0.0] * 8)[:8]
        if self.model == "equidistant":
            r = np.sqrt(r2) + 1e-12
            angle = np.arctan(r)
            scale = angle * np.polyval([p2, p1, k2, k1, 1], angle**2) / r
            x, y = x * scale, y * scale
        elif self.model in ("plumb_bob", "rational_polynomial", ""):
            scale = np.polyval([k3, k2, k1, 1], r2) / np.polyval([k6, k5, k4, 1], r2)
            x, y = (
                x * scale + 2 * p1 * x * y + p2 * (r2 + 2 * x * x),
                y * scale + 2 * p2 * x * y + p1 * (r2 + 2 * y * y),
            )
        else:
            raise InputError(f"the distortion model {self.model!r} is unknown; rectify the images")
        return self.camera.fx * x + self.camera.cx, self.camera.fy * y + self.camera.cy


def is_rectified(settings: Settings, name: str) -> bool:
    """Of the depth with this topic or file name. ROS calls such images image_rect."""
    return (
        "rect" in name.lower()
        if settings.depth_image == "auto"
        else settings.depth_image == "rectified"
    )


class Rectifier(NamedTuple):
    """Resamples a lens's images as a pinhole would have seen them, blending no pixels."""

    camera: Camera
    sources: Ints
    covered: Mask

    def apply(self, image: npt.NDArray[Any], outside: int) -> npt.NDArray[Any]:
        return np.where(self.covered, image.ravel()[self.sources], outside)


@lru_cache(maxsize=4)
def rectifier_for(lens: Lens, shape: tuple[int, ...]) -> Rectifier | None:
    """None if the distortion moves no pixel by a whole one."""
    if not any(lens.coefficients):
        return None
    if not np.isfinite(lens.coefficients).all():
        raise InputError("the camera's distortion coefficients are not finite")
    (height, width), (fx, fy, cx, cy) = shape, lens.camera
    # A barrel lens sees more than a pinhole of the same size, so there is a margin.
    v, u = np.mgrid[-height // 4 : height + height // 4, -width // 4 : width + width // 4]
    x, y = (u - cx) / fx, (v - cy) / fy
    with np.errstate(all="ignore"):
        columns, rows = lens.distort(x, y)
        # Beyond the calibrated field, a polynomial folds back into the image.
        outward = (np.gradient(columns, axis=1) > 0) & (np.gradient(rows, axis=0) > 0)
        near = np.hypot(columns - u, rows - v) < np.hypot(u - cx, v - cy) / 2 + 1
        columns, rows = columns.round(), rows.round()
        covered = (
            outward & near & (columns >= 0) & (columns < width) & (rows >= 0) & (rows < height)
        )
    if not covered.any():
        raise InputError("the camera's distortion coefficients fit no image of this size")
    if np.abs([columns - u, rows - v])[:, covered].max() <= 1:
        return None
    window = np.ix_(*(np.arange(i.min(), i.max() + 1) for i in np.nonzero(covered)))
    sources = np.where(covered, rows * width + columns, 0).astype(np.int64)[window]
    camera = Camera(fx, fy, cx - u[window][0, 0], cy - v[window][0, 0])
    return Rectifier(camera, sources, covered[window])


def _array(name: str, value: npt.ArrayLike) -> npt.NDArray[Any]:
    try:
        return np.asarray(value)
    except (TypeError, ValueError, RuntimeError) as error:
        raise InputError(f"{name} must be an array: {one_line(error)}") from error
