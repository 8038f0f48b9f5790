"""Depth images and masks, from PNG and the like or from NumPy's files."""

import io
from pathlib import Path
from typing import Any

import numpy as np
import numpy.typing as npt

from pointmac_ros.completion.limits import MOST_CLOUD_POINTS
from pointmac_ros.errors import InputError, one_line, raise_if_interrupted
from pointmac_ros.formats.scan import check_bytes

SUFFIXES = (".png", ".tif", ".tiff", ".pgm")


def read_image(path: Path) -> npt.NDArray[Any]:
    if not path.is_file():
        raise InputError("it is not a file")
    check_bytes(path.stat().st_size)
    if path.suffix.lower() != ".npy":
        return decode_image(path.read_bytes())
    try:
        with path.open("rb") as file:
            return np.lib.format.read_array(file, allow_pickle=False)
    except (ValueError, EOFError, MemoryError) as error:
        raise InputError(f"it is not a whole NumPy array of numbers: {one_line(error)}") from error


def read_mask(path: Path) -> npt.NDArray[Any]:
    """An image's colours become labels. An array has no colours, and is taken as it is."""
    pixels = read_image(path)
    return pixels if path.suffix.lower() == ".npy" else mask_of(pixels)


def decode_image(content: bytes) -> npt.NDArray[Any]:
    """A palette image gives its indices, which are what a mask means by them."""
    from PIL import Image

    try:
        image = Image.open(io.BytesIO(content), formats=["PNG", "TIFF", "PPM", "BMP", "JPEG"])
        if image.format != "JPEG" and image.width * image.height <= MOST_CLOUD_POINTS:
            return np.asarray(image)
    except Exception as error:  # Pillow lets out whatever its decoders raise
        raise_if_interrupted(error)
        raise InputError("it is not a whole PNG, TIFF or PGM image") from error
    if image.format == "JPEG":
        raise InputError("it is a JPEG, which blurs depths and labels; save it as PNG")
    raise InputError(
        f"it is {image.width} × {image.height}; the limit is {MOST_CLOUD_POINTS} pixels"
    )


def mask_of(pixels: npt.NDArray[Any]) -> npt.NDArray[Any]:
    """Each colour becomes the label 0xRRGGBB, and each grey its level. Transparent is 0."""
    if pixels.dtype != np.uint8 or pixels.ndim != 3:
        return pixels
    channels = pixels[..., : 3 if pixels.shape[2] > 2 else 1].astype(np.int64)
    grey = (channels == channels[..., :1]).all()
    labels = channels[..., 0] if grey else channels @ np.array([1 << 16, 1 << 8, 1])
    if pixels.shape[2] in (2, 4) and not (opaque := pixels[..., -1] > 0).all():
        return opaque * np.where(labels, labels, 1 << 24)  # then black is an object
    return labels
