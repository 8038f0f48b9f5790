"""sensor_msgs/PointCloud2 as NumPy records, in any driver's layout."""

import array
from collections.abc import Callable
from typing import Any

import numpy as np

from pointmac_ros.completion.limits import MOST_CLOUD_POINTS
from pointmac_ros.errors import InputError
from pointmac_ros.formats.records import LABEL_FIELDS, Records, require_coordinates

_DATATYPES = {1: "i1", 2: "u1", 3: "i2", 4: "u2", 5: "i4", 6: "u4", 7: "f4", 8: "f8"}
_CODES = {np.dtype(name): code for code, name in _DATATYPES.items()}


def view_cloud(message: Any, names: tuple[str, ...] = ("x", "y", "z", *LABEL_FIELDS)) -> Records:
    """Those of the named fields that it has, as a (height, width) view. Takes constant time.

    Raises:
        InputError: The message contradicts itself, lacks a coordinate, or is too large.
    """
    height, width, step = message.height, message.width, message.point_step
    if height * width == 0 and not len(message.data):  # often sent with no fields at all
        return np.zeros((0, 0), [(axis, "f4") for axis in "xyz"])
    if height * width == 0:
        raise InputError(f"it is {width} × {height} points, yet has {len(message.data)} bytes")
    if height * width > MOST_CLOUD_POINTS:
        raise InputError(f"it has {height * width} points, and the limit is {MOST_CLOUD_POINTS}")
    # Hand-built clouds often leave row_step unset, which is harmless if their rows are packed.
    row_step = message.row_step if height > 1 and message.row_step else width * step
    if row_step < width * step:
        raise InputError(f"its row_step ({row_step}) is under width × point_step ({width * step})")
    if len(message.data) not in (height * row_step, height * max(row_step, message.row_step)):
        raise InputError(
            f"its data has {len(message.data)} bytes, but {width} × {height} points "
            f"of {step} bytes need {height * row_step}"
        )
    return np.ndarray(
        (height, width), _layout(message, names), message.data, strides=(row_step, step)
    )


def fill_cloud(message: Any, records: Records, make_field: Callable[..., Any]) -> None:
    """Make `message` an unorganised cloud of `records`; `make_field` is the PointField class."""
    message.fields = [
        make_field(name=name, offset=offset, datatype=_CODES[kind], count=1)
        for name, (kind, offset, *_) in (records.dtype.fields or {}).items()
    ]
    message.height, message.width = 1, len(records)
    message.point_step, message.row_step = records.itemsize, records.nbytes
    message.is_bigendian, message.is_dense = False, True
    data = array.array("B")  # rclpy checks any other type byte by byte
    data.frombytes(np.ascontiguousarray(records).view(np.uint8).data)
    message.data = data


def _layout(message: Any, names: tuple[str, ...]) -> "np.dtype[np.void]":
    layout: dict[str, tuple[np.dtype[Any], int]] = {}
    for field in message.fields:
        if (name := field.name.lower()) not in names:
            continue
        if name in layout:
            raise InputError(f"its field {name} appears twice")
        if field.datatype not in _DATATYPES:
            raise InputError(f"its field {name} has the unknown datatype {field.datatype}")
        if field.count > 1:
            raise InputError(f"its field {name} holds {field.count} values a point, not one")
        kind = np.dtype((">" if message.is_bigendian else "<") + _DATATYPES[field.datatype])
        if field.offset + kind.itemsize > message.point_step:
            raise InputError(f"its field {name} ends beyond its point_step ({message.point_step})")
        layout[name] = kind, field.offset
    require_coordinates(layout)
    formats, offsets = zip(*layout.values(), strict=True)
    return np.dtype(
        {
            "names": list(layout),
            "formats": formats,
            "offsets": offsets,
            "itemsize": message.point_step,
        }
    )
