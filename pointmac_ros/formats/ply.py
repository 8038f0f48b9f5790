"""PLY, as text or binary. Of a mesh, only the vertices are read.

NumPy reads the rows. Open3D answers a file that is cut short with made-up points, and trimesh
refuses a binary mesh whose polygons differ.
"""

import re
from itertools import islice
from pathlib import Path
from typing import BinaryIO

import numpy as np

from pointmac_ros.errors import InputError
from pointmac_ros.formats.records import Records
from pointmac_ros.formats.scan import (
    MOST_HEADER_BYTES,
    Layout,
    Scan,
    check_points,
    columns_of,
    lines_of,
    records_of,
)
from pointmac_ros.geometry.shapes import Shape

_TYPES = {"char": "i1", "uchar": "u1", "short": "i2", "ushort": "u2"}
_TYPES |= {"int": "i4", "uint": "u4", "float": "f4", "double": "f8"}
_VERTICES = re.compile(r"^element vertex (\d+)\n((?:property .*\n)+)", re.MULTILINE)


def read(path: Path, layout: Layout) -> Scan:
    return Scan(records_of(columns_of(read_vertices(path, layout)), layout))


def read_vertices(path: Path, layout: Layout) -> Records:
    """With every property, under the file's own names."""
    with path.open("rb") as file:
        header = _header(file)
        form = re.search(r"^format (ascii|binary_(little|big)_endian) ", header, re.MULTILINE)
        if not form or not (vertices := _VERTICES.search(header)):
            raise InputError("its header lacks a format, or an element vertex with properties")
        if re.search(r"^element \S+ [1-9]", header[: vertices.start()], re.MULTILINE):
            raise InputError("its vertices must be its first element")
        check_points(count := int(vertices[1]))
        row = _row_type(vertices[2])
        layout.wanted(list(row.names or ()))
        if not count:
            raise InputError("it holds no points")
        if form[1] == "ascii":
            records = _text_rows(file, count, row)
        else:
            if (held := (path.stat().st_size - file.tell()) // row.itemsize) < count:
                raise InputError(f"it promises {count} points, but holds {held}")
            records = np.fromfile(file, row.newbyteorder(">" if form[2] == "big" else "<"), count)
    return records


def encode(scan: Scan, comment: str = "") -> bytes:
    """Normals take PLY's usual names, so that viewers shade with them."""
    records = scan.records
    names = {np.dtype(code): name for name, code in _TYPES.items()}
    columns = {name.replace("normal_", "n"): values for name, values in columns_of(records).items()}
    if (
        "label" in columns and columns["label"].max(initial=0) < 2**31
    ):  # Open3D skips a property that is a uint
        columns["label"] = columns["label"].astype("<i4")
    lines = ["ply", "format binary_little_endian 1.0", f"element vertex {len(records)}"]
    lines[2:2] = [f"comment {comment}"] if comment else []
    lines += [f"property {names[values.dtype]} {name}" for name, values in columns.items()]
    packed = np.rec.fromarrays(list(columns.values()))
    return "\n".join([*lines, "end_header\n"]).encode() + packed.tobytes()


def _header(file: BinaryIO) -> str:
    lines: list[str] = []
    while lines[-1:] != ["end_header"]:
        if not (line := file.readline(MOST_HEADER_BYTES)) or file.tell() > MOST_HEADER_BYTES:
            raise InputError("it cannot be read as a PLY file: its header has no end_header")
        words = line.decode("utf-8-sig", errors="replace").lower().split()
        if words and words[0] not in ("comment", "obj_info"):
            lines.append(" ".join(words))
    return "\n".join(lines)


def _row_type(properties: str) -> "np.dtype[np.void]":
    fields = []
    for _, kind, *name in map(str.split, properties.splitlines()):
        if len(name) != 1 or not (kind in _TYPES or re.fullmatch(r"(u?int|float)\d\d?", kind)):
            raise InputError(f"its vertex property {' '.join([kind, *name])} is not one number")
        fields.append((name[0], _TYPES.get(kind, kind)))
    return np.dtype(fields)


def _text_rows(file: BinaryIO, count: int, row: "np.dtype[np.void]") -> Records:
    # Declared floats are read as doubles: surveys write more digits than a float holds.
    wide = [(name, "f8" if row[name] != np.uint8 else "u1") for name in row.names or ()]
    records = np.loadtxt(islice(filter(bytes.strip, lines_of(file)), count), wide, ndmin=1)
    if len(records) < count:
        raise InputError(f"it promises {count} points, but holds {len(records)}")
    return records


def encode_mesh(shape: Shape) -> bytes:
    """With double coordinates, which a map frame needs."""
    lines = ["ply", "format binary_little_endian 1.0", f"element vertex {len(shape.vertices)}"]
    lines += [f"property double {axis}" for axis in "xyz"]
    lines += [f"element face {len(shape.triangles)}", "property list uchar int vertex_indices"]
    faces = np.empty(len(shape.triangles), [("count", "u1"), ("corners", "<i4", 3)])
    faces["count"], faces["corners"] = 3, shape.triangles
    header = "\n".join([*lines, "end_header\n"]).encode()
    return header + shape.vertices.astype("<f8").tobytes() + faces.tobytes()
