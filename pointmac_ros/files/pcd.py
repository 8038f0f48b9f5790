"""Reading a labelled PCD file."""

import io
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
from pydantic import ValidationError
from pypcd4 import PointCloud

from pointmac_ros.errors import InputError, one_line
from pointmac_ros.messages.records import MOST_CLOUD_POINTS, frame_of
from pointmac_ros.pipeline.frame import Frame


def read_pcd(path: Path) -> Frame:
    """Its points and labels. A viewpoint other than the default is where the sensor was."""
    if not path.is_file():
        raise InputError(f"{path} is not a file")
    try:
        cloud = PointCloud.from_fileobj(io.BufferedReader(io.BytesIO(_tidied(path.read_bytes()))))
    except Exception as error:  # pypcd4 lets out whatever its parsers raise
        raise InputError(f"{path} cannot be read as a PCD 0.7 file: {_cause(error)}") from error
    records = np.atleast_1d(cloud.pc_data)
    if len(records) != cloud.metadata.points:
        raise InputError(
            f"{path} promises {cloud.metadata.points} points, but holds {len(records)}"
        )
    if len(records) > MOST_CLOUD_POINTS:
        raise InputError(f"{path} has {len(records)} points, and the limit is {MOST_CLOUD_POINTS}")
    try:
        records.dtype.names = tuple(name.lower() for name in records.dtype.names or ())
        frame = frame_of(records)
    except ValueError as error:
        raise InputError(f"{path}: {one_line(error)}") from error
    viewpoint = np.array(cloud.metadata.viewpoint[:3])
    return replace(frame, sensor_origin=viewpoint) if viewpoint.any() else frame


def _tidied(content: bytes) -> bytes:
    """pypcd4 splits text rows at single spaces, and editors leave tabs and spare spaces."""
    if not re.search(rb"(?m)^DATA\s+ascii", content[:4096]):
        return content
    return b"\n".join(b" ".join(line.split()) for line in content.splitlines() if line.strip())


def _cause(error: Exception) -> str:
    if not isinstance(error, ValidationError):
        return one_line(error)
    lines = dict.fromkeys(
        str(problem["loc"][0]).upper() for problem in error.errors() if problem["loc"]
    )
    return f"its header has a missing or wrong {', '.join(lines) or 'line'}"
