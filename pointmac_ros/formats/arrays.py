"""NumPy's NPY and NPZ. Nothing is ever unpickled."""

import io
import zipfile
from pathlib import Path
from typing import Any

import numpy as np
import numpy.typing as npt

from pointmac_ros.errors import InputError
from pointmac_ros.formats.scan import (
    MOST_FIELDS,
    OWN_FIELDS,
    Columns,
    Layout,
    Scan,
    check_bytes,
    columns_of,
    plain_name,
    records_of,
)
from pointmac_ros.geometry.arrays import Floats

_POINTS = ("points", "xyz")
_HINTS = {"sensor_origin": 3, "up": 3, "support_plane": 4}
_MOST_ARRAYS = 1000
_WIDEST_ROW = 16  # an array that is wider, and not as tall, has a point in each column


def read_npy(path: Path, layout: Layout) -> Scan:
    with path.open("rb") as file:
        np.lib.format.read_magic(file)  # or NumPy would advise unpickling whatever this is
    array = np.load(path, mmap_mode="r", allow_pickle=False)
    return Scan(records_of(table_columns(array, layout), layout))


def read_npz(path: Path, layout: Layout) -> Scan:
    with zipfile.ZipFile(path) as archive:
        check_bytes(sum(member.file_size for member in archive.infolist()), "unpacks to")
    with np.load(path, allow_pickle=False) as stored:
        keys = {plain_name(key): key for key in stored.files[:_MOST_ARRAYS]}
        main = [key for key in _POINTS if key in keys] or list(keys)
        if len(main) == 1 or main[:1] == ["points"]:
            columns = dict(table_columns(stored[keys[main[0]]], layout))
        elif {*"xyz"} <= keys.keys():
            columns = {axis: stored[keys[axis]] for axis in "xyz"}
        else:
            raise InputError(f"it has no array named points or xyz, only: {', '.join(keys)}")
        for name in (plain_name(layout.label_field), "label", "labels", "cluster_id", "cluster"):
            # One value for the whole file is the object's class.
            if name in keys and (labels := stored[keys[name]]).ndim:
                columns.setdefault("label" if name == "labels" else name, labels)
        columns |= {name: stored[keys[name]] for name in OWN_FIELDS if name in keys}
        hints = [_hint(name, stored[keys[name]]) if name in keys else None for name in _HINTS]
    return Scan(records_of(columns, layout), hints[0], hints[1], hints[2])


def encode(scan: Scan) -> bytes:
    arrays: dict[str, Any] = dict(columns_of(scan.records))
    for name, prefix in (("points", ""), ("normals", "normal_")):
        arrays[name] = np.stack([arrays.pop(prefix + axis) for axis in "xyz"], axis=1)
    arrays["observed"] = arrays["observed"].astype(bool)
    if scan.sensor_origin is not None:
        arrays["sensor_origin"] = scan.sensor_origin
    content = io.BytesIO()
    np.savez(content, **arrays)
    return content.getvalue()


def table_columns(array: npt.NDArray[Any], layout: Layout) -> Columns:
    """Of records, or of plain numbers shaped (N, C), (C, N) or (height, width, C)."""
    if array.dtype.names:
        return columns_of(array)
    if array.ndim == 2 and array.shape[0] <= _WIDEST_ROW < array.shape[1]:
        array = array.T
    widest = MOST_FIELDS if layout.columns else _WIDEST_ROW
    if array.ndim not in (2, 3) or not 3 <= array.shape[-1] <= widest:
        raise InputError(
            f"its array has the shape {array.shape}, not a row of 3 to {widest} numbers a point"
        )
    names = layout.columns or ("x", "y", "z")
    if len(names) > array.shape[-1]:
        raise InputError(f"it has {array.shape[-1]} columns, but --columns names {len(names)}")
    return {name: array[..., index] for index, name in enumerate(names)}


def _hint(name: str, values: npt.NDArray[Any]) -> Floats:
    if values.size != _HINTS[name] or values.dtype.kind not in "iuf":
        raise InputError(f"its {name} must be {_HINTS[name]} numbers, not {values.shape}")
    return values.astype(np.float64).ravel()
