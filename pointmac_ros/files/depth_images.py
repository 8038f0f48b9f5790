"""A saved depth image, its mask and its camera's intrinsics, as a frame."""

import re
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from pointmac_ros.errors import InputError
from pointmac_ros.files.parameters import parsed_yaml
from pointmac_ros.formats.images import read_image, read_mask
from pointmac_ros.formats.scan import naming
from pointmac_ros.geometry.depth_image import Camera
from pointmac_ros.geometry.masks import surrounding_label
from pointmac_ros.pipeline.cameras import (
    Lens,
    checked_camera,
    checked_depth,
    checked_labels,
    is_rectified,
)
from pointmac_ros.pipeline.frame import Frame
from pointmac_ros.pipeline.segmentation.masks import fitted
from pointmac_ros.pipeline.settings import Settings

_MOST_BYTES = 2**16
_NUMBER = re.compile(r"(?<![\w.])[-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?(?!\w)", re.IGNORECASE)
_DISTORTION = ("distortion_coefficients", "d", "dist_coeff", "dist_coeffs", "distortion", "coeffs")
_COEFFICIENTS = ("k1", "k2", "p1", "p2", "k3", "k4", "k5", "k6")
_FORMS = "a ROS calibration YAML, a 3 × 3 matrix, or fx, fy, cx, cy"


class Calibration(NamedTuple):
    K: Any
    P: Any = None
    model: str = ""
    distortion: tuple[float, ...] = ()
    shape: tuple[int, int] | None = None
    depth_scale: Any = None


def read_depth_frame(
    path: Path, mask: Path | None, camera: str, unit: float | None, settings: Settings
) -> Frame:
    """`camera` is a file or four numbers. `unit` is the metres in one of the depth's, if given."""
    with naming(Path(camera)):
        calibration = _calibration(camera)
        if unit is None and calibration.depth_scale not in (None, 1, 0.001, 1000):
            raise InputError(
                f"its depth_scale is {calibration.depth_scale}, which each data set means "
                "differently; save the depth in millimetres or metres, and give --units"
            )
    with naming(path):
        depth = checked_depth(read_image(path))
        if unit is not None:
            depth = np.where(depth == 0xFFFF, 0, depth) * unit
    labels = None
    if mask:
        with naming(mask):
            pixels = read_mask(mask)
            if pixels.ndim == 2:
                pixels = fitted(pixels, depth.shape, settings.resize_masks)
            labels = checked_labels(pixels, depth.shape)
            if labels.all() and np.ptp(labels):  # its background is white, or from a colour map
                labels[labels == surrounding_label(labels)] = 0
    with naming(Path(camera)):
        lens = _lens(calibration, depth.shape, is_rectified(settings, path.name))
        return Frame.through(lens, depth, labels)


def _lens(found: Calibration, shape: tuple[int, ...], rectified: bool) -> Lens:
    if found.shape and found.shape != shape:
        raise InputError(
            f"it is for {found.shape[1]} × {found.shape[0]}, but the depth is {shape[1]} × "
            f"{shape[0]}; use the calibration of the depth's resolution"
        )
    if rectified or not any(found.distortion):
        return Lens(checked_camera(found.K if found.P is None else found.P, shape))
    return Lens(checked_camera(found.K, shape), found.model, found.distortion)


def _calibration(camera: str) -> Calibration:
    path, text = Path(camera), camera
    if not re.fullmatch(r"[-+\d.,;e\s\[\]]+", camera) or path.is_file():
        if not path.is_file() or path.stat().st_size > _MOST_BYTES:
            raise InputError(f"it is not a file of at most {_MOST_BYTES} bytes with {_FORMS}")
        if path.suffix.lower() == ".npy":
            return Calibration(read_image(path))
        text = path.read_text("utf-8-sig", errors="replace")
    if re.search(r"""(?im)(^|[{,])\s*["']?(camera_matrix|k|fx)["']?\s*:""", text):
        return _from_yaml(text)
    # A line that holds a word is a title, unless it is of the form fx = 600.
    named = dict(re.findall(r"\b(\w+)\s*=\s*([-+.\de]+)", text.lower()))
    if named.keys() >= set(Camera._fields):
        return _from_yaml(str(named))
    text = re.sub(r"(?i)\bk\s*=|\b(np\.)?array\(", "", text)  # as Python prints it
    lines = [line.partition("#")[0] for line in text.splitlines()]
    rows = [line for line in lines if not re.search(r"[^\W\de]", line, re.IGNORECASE)]
    numbers = [float(number) for number in _NUMBER.findall(" ".join(rows))]
    if len(numbers) not in (4, 9) and re.search(r"\d[;\s]+\d", text):  # with decimal commas
        numbers = [
            float(n) for n in _NUMBER.findall(re.sub(r"(?<=\d),(?=\d)", ".", " ".join(rows)))
        ]
    if len(numbers) not in (4, 9):
        raise InputError(f"it holds {len(numbers)} numbers, and must be {_FORMS}")
    if len(numbers) == 9:
        return Calibration(np.reshape(numbers, (3, 3)))
    header = re.findall(r"\b[fc][xy]\b", text.lower())
    order = header if sorted(header) == sorted(Camera._fields) else Camera._fields
    return Calibration(Camera(**dict(zip(order, numbers, strict=True))).matrix)


def _from_yaml(text: str) -> Calibration:
    """As camera_calibration or OpenCV saves it, or as `ros2 topic echo` prints a CameraInfo."""
    text = re.sub(r"(?m)^%YAML.*|!!opencv-matrix", "", text)
    tree = parsed_yaml(next(part for part in re.split(r"(?m)^---\s*$", text) if part.strip()), "it")

    def entry(*names: str) -> Any:
        value = next((v for key, v in tree.items() if str(key).lower() in names), None)
        return value["data"] if isinstance(value, dict) else value

    try:
        matrix, projection = entry("camera_matrix", "k"), entry("projection_matrix", "p")
        if matrix is None:
            values = entry("fx"), entry("fy"), entry("cx", "ppx"), entry("cy", "ppy")
            matrix = Camera(*map(float, values)).matrix
        distortion = entry(*_DISTORTION) or [entry(name) or 0 for name in _COEFFICIENTS]
        size = entry("image_height", "height"), entry("image_width", "width")
        return Calibration(
            np.array(matrix, float).reshape(3, 3),
            np.array(projection, float).reshape(3, 4)[:, :3] if np.any(projection) else None,
            str(entry("distortion_model") or ""),
            tuple(np.array(distortion, float).ravel().tolist()),
            (int(size[0]), int(size[1])) if all(size) else None,
            entry("depth_scale"),
        )
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise InputError(
            f"its matrices lack numbers or have too many; it must be {_FORMS}"
        ) from error
