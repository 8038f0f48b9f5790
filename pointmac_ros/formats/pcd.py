"""PCD, in all three encodings."""

import io
import logging
import struct
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from pydantic import ValidationError
from pypcd4 import Encoding, MetaData, PointCloud

from pointmac_ros.errors import InputError, one_line
from pointmac_ros.formats.records import vectors
from pointmac_ros.formats.scan import (
    MOST_FIELDS,
    MOST_HEADER_BYTES,
    Layout,
    Scan,
    check_bytes,
    check_lines,
    check_points,
    columns_of,
    lines_of,
    records_of,
)
from pointmac_ros.geometry.arrays import Floats
from pointmac_ros.geometry.clouds import ORIGIN, within_reach
from pointmac_ros.geometry.free_space import CubeMap
from pointmac_ros.geometry.sampling import subsample

log = logging.getLogger(__name__)

_NO_VIEWPOINT = 0, 0, 0, 1, 0, 0, 0
_NOT_PCD = "it cannot be read as a PCD file"


def read(path: Path, layout: Layout) -> Scan:
    with path.open("rb") as file:
        metadata = _metadata(file)
        content = io.BytesIO()
        content.write(metadata.compose_header().encode())
        if metadata.data == Encoding.ASCII:
            check_lines(path)
            # pypcd4 splits rows at single spaces, and editors leave tabs and spare spaces.
            rows = filter(None, map(bytes.split, lines_of(file)))
            content.writelines(b" ".join(row) + b"\n" for row in rows)
        else:
            content.write(_binary_data(file, metadata))
    content.seek(0)
    records = np.atleast_1d(PointCloud.from_fileobj(io.BufferedReader(content)).pc_data)
    if len(records) != metadata.points:
        raise InputError(f"it promises {metadata.points} points, but holds {len(records)}")
    records, viewpoint = records_of(columns_of(records), layout), metadata.viewpoint
    if viewpoint == _NO_VIEWPOINT:
        return Scan(records)
    return Scan(records, _sensor(vectors(records), np.array(viewpoint[:3])), viewpoint=viewpoint)


def _sensor(points: Floats, place: Floats) -> Floats | None:
    """Some programs state the sensor's pose among the points, and others leave the points in the
    sensor's frame. From where the sensor really was, hardly any point hides another."""
    points = points[within_reach(points, 0, 1e9)]
    if not (place.any() and np.isfinite(place).all()):
        return None
    some = subsample(points, 4096)
    hidden, hidden_from_origin = (
        np.count_nonzero(CubeMap(points, sensor).clearance(some) < 0) for sensor in (place, ORIGIN)
    )
    if hidden <= 2 * hidden_from_origin + 0.01 * len(some):
        return place
    log.info("Its points were seen from their origin, so VIEWPOINT is taken as that frame's pose")
    return np.zeros(3)


def encode(scan: Scan) -> bytes:
    columns = columns_of(scan.records)
    cloud = PointCloud.from_points(
        list(columns.values()), list(columns), [values.dtype for values in columns.values()]
    )
    if scan.viewpoint:
        cloud.metadata.viewpoint = scan.viewpoint
    elif scan.sensor_origin is not None:
        x, y, z = scan.sensor_origin.tolist()
        cloud.metadata.viewpoint = (x, y, z, 1.0, 0.0, 0.0, 0.0)
    content = io.BytesIO()
    cloud.save(content, Encoding.BINARY)
    return content.getvalue()


def _metadata(file: BinaryIO) -> MetaData:
    """Checked before pypcd4 allocates what it promises. Versions before 0.7 only lack lines."""
    lines: dict[str, list[str]] = {}
    while "data" not in lines:
        if not (line := file.readline(MOST_HEADER_BYTES)) or file.tell() > MOST_HEADER_BYTES:
            raise InputError(f"{_NOT_PCD}: it has no header that ends in a DATA line")
        key, *values = line.decode("utf-8-sig", errors="replace").lower().split() or [""]
        lines["fields" if key == "columns" else key] = values
    header: dict[str, Any] = {"count": [1] * len(lines.get("fields", ()))}
    header |= {key: lines[key] for key in ("fields", "size", "count", "viewpoint") if key in lines}
    header |= {key: " ".join(lines[key]) for key in ("width", "height", "data") if key in lines}
    header |= {"type": [kind.upper() for kind in lines.get("type", ())]}
    try:
        metadata = MetaData.model_validate(header | {"points": " ".join(lines.get("points", "0"))})
    except ValidationError as error:
        wrong = dict.fromkeys(str(problem["loc"][0]).upper() for problem in error.errors())
        raise InputError(
            f"{_NOT_PCD}: its header has a missing or wrong {', '.join(wrong)}"
        ) from error
    if "points" not in lines:
        metadata.points = metadata.width * metadata.height
    check_points(metadata.points)
    if len({*map(len, (metadata.fields, metadata.size, metadata.type, metadata.count))}) > 1:
        raise InputError(f"{_NOT_PCD}: its FIELDS, SIZE, TYPE and COUNT differ in length")
    if sum(metadata.count) > MOST_FIELDS:
        raise InputError(f"it has {sum(metadata.count)} values a point; the limit is {MOST_FIELDS}")
    for name, kind, size in zip(metadata.fields, metadata.type, metadata.size, strict=True):
        if size not in ((4, 8) if kind == "F" else (1, 2, 4, 8)):
            raise InputError(f"its field {name} has the unknown type {kind}{size}")
    return metadata


def _binary_data(file: BinaryIO, metadata: MetaData) -> bytes:
    needed = metadata.points * int(np.dot(metadata.size, metadata.count))
    check_bytes(needed, "promises")
    data = file.read()
    if metadata.data != Encoding.BINARY and needed:
        try:
            packed, unpacked = struct.unpack_from("<II", data)
        except struct.error as error:
            raise InputError(f"it is cut short: {one_line(error)}") from error
        if unpacked != needed:
            raise InputError(f"it unpacks to {unpacked} bytes, but its points need {needed}")
        needed = 8 + packed
    if len(data) < needed:
        raise InputError(f"it is cut short: it holds {len(data)} of {needed} bytes of points")
    return data
