"""Completed objects as a cloud file, in the input's frame and units."""

import importlib
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from pointmac_ros.atomic import write_atomically
from pointmac_ros.geometry.arrays import Floats
from pointmac_ros.messages.records import COMPLETED_POINT, Records, completed_records
from pointmac_ros.pipeline.frame import FrameObject

WRITERS = {".pcd": "pcd", ".ply": "ply", ".npz": "arrays"}
_FLOAT32_REACH = 1000.0  # metres, within which a float32 keeps a twentieth of a millimetre


def write_cloud(path: Path, records: Records, sensor: Floats | None) -> None:
    module = importlib.import_module(f"{__package__}.formats.{WRITERS[path.suffix.lower()]}")
    write_atomically(path, module.encode(records, sensor))


def stored_records(objects: Sequence[FrameObject], unit: float = 1.0) -> Records:
    """The fields of ~/points, with lengths in `unit` metres. Map coordinates get doubles."""
    points = np.concatenate([item.completion.points for item in objects])
    kind = "<f8" if np.abs(points).max(initial=0) > _FLOAT32_REACH else "<f4"
    fields = [(n, kind if n in "xyz" else COMPLETED_POINT[n]) for n in COMPLETED_POINT.names or ()]
    records = completed_records(objects).astype(fields)
    records["x"], records["y"], records["z"] = points.T / unit
    records["uncertainty"] /= unit
    return records
