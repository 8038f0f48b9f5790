"""What every reader of a cloud file takes and gives, and the limits that they all keep."""

import logging
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import IO, Any, AnyStr

import numpy as np
import numpy.typing as npt

from pointmac_ros.completion.limits import MOST_CLOUD_POINTS
from pointmac_ros.errors import InputError, one_line, printable
from pointmac_ros.formats.records import COLOUR_FIELDS, LABEL_FIELDS, Records, require_coordinates
from pointmac_ros.geometry.arrays import Floats

log = logging.getLogger(__name__)

MOST_FILE_BYTES = 2**30  # over 100 for each point of the largest cloud
MOST_FIELDS = 4096  # PCL's longest descriptor has 1,980 values
MOST_HEADER_BYTES = MOST_LINE_BYTES = 2**16
_LONGEST_CAUSE = 1000
OWN_FIELDS = ("observed", "uncertainty")

Columns = Mapping[str, npt.NDArray[Any]]


@dataclass(frozen=True)
class Layout:
    """What the user says about a file's columns."""

    columns: tuple[str, ...] = ()
    """Names for those of a text file, a plain array or a sweep, in order."""
    label_field: str = ""

    def wanted(self, names: list[str]) -> dict[str, int]:
        """Where x, y, z and, if there is one, the label stand among a file's fields."""
        plain = list(map(plain_name, names))
        require_coordinates(plain)
        if self.label_field and plain_name(self.label_field) not in plain:
            raise InputError(f"it has no field named {self.label_field}, only {', '.join(names)}")
        labels = [plain_name(self.label_field)] if self.label_field else LABEL_FIELDS
        found = {axis: axis for axis in "xyz"}
        if present := [name for name in labels if name in plain]:
            found["label"] = present[0]
        if twice := [name for name in found.values() if plain.count(name) > 1]:
            raise InputError(f"its field {twice[0]} appears twice")
        return {role: plain.index(name) for role, name in found.items()}


@dataclass(frozen=True)
class Scan:
    """A file's points and hints, in the file's own units."""

    records: Records
    """As read: x, y and z as float64, with `label` and `rgb` if the file has them."""
    sensor_origin: Floats | None = None
    up: Floats | None = None
    support: Floats | None = None
    units: str = "m"
    viewpoint: Any = None
    """A PCD's seven numbers, which its output keeps."""


def records_of(columns: Columns, layout: Layout) -> Records:
    """The fields that we read, under our names."""
    arrays = list(columns.values())
    kept = {role: arrays[index] for role, index in layout.wanted(list(columns)).items()}
    check_points(count := kept["x"].size)
    for role, values in kept.items():
        if values.dtype.kind not in "biuf" or values.size != count:
            raise InputError(f"its field {role} must hold one number for each of {count} points")
    kinds = [(role, "<f8") for role in kept]
    others = {plain_name(name): a for name, a in columns.items() if a.size == count}
    colours = _colours(others)
    if colours is not None:
        kept, kinds = kept | {"rgb": colours}, [*kinds, ("rgb", "<u4")]
    records = np.empty(count, kinds)
    with np.errstate(invalid="ignore", over="ignore"):  # signalling NaNs, and long doubles
        for role, values in kept.items():
            records[role] = values.ravel()
    if others.keys() >= {*OWN_FIELDS}:
        log.info("It was completed before, so only its measured points are read")
        return records[others["observed"].ravel() != 0]
    return records


def columns_of(records: Records) -> Columns:
    return {name: records[name] for name in records.dtype.names or ()}


def plain_name(name: str) -> str:
    """CloudCompare puts `scalar_` before the fields of a PLY file."""
    return re.sub(r"[\s-]+", "_", name.strip().lower()).removeprefix("scalar_")


@contextmanager
def naming(path: Path) -> Iterator[None]:
    """Put the path before an error that says "it"."""
    try:
        yield
    except InputError as error:
        # It may quote the file, whose control codes must not reach a terminal.
        cause = one_line(error)[:_LONGEST_CAUSE]
        raise InputError(f"{path}: {printable(cause)}") from error


def check_points(count: int) -> None:
    if count > MOST_CLOUD_POINTS:
        raise InputError(f"it has {count} points, and the limit is {MOST_CLOUD_POINTS}")


def check_bytes(count: int, verb: str = "has") -> None:
    if count > MOST_FILE_BYTES:
        raise InputError(f"it {verb} {count} bytes, and the limit is {MOST_FILE_BYTES}")


def check_lines(path: Path) -> None:
    """Counting them takes a hundredth of the time of reading them as numbers."""
    feeds = returns = 0
    with path.open("rb") as file:
        for block in iter(partial(file.read, 2**20), b""):
            feeds, returns = feeds + block.count(b"\n"), returns + block.count(b"\r")
            if max(feeds, returns) > MOST_CLOUD_POINTS + 1000:  # with room for a header
                raise InputError(f"it has more lines than the limit of {MOST_CLOUD_POINTS} points")


def lines_of(file: IO[AnyStr]) -> Iterator[AnyStr]:
    """The rest of its lines. Splitting an endless one would take many times its size."""
    while line := file.readline(MOST_LINE_BYTES):
        if len(line) == MOST_LINE_BYTES:
            raise InputError(f"it has a line past the limit of {MOST_LINE_BYTES} characters")
        yield line


def _colours(columns: Columns) -> npt.NDArray[np.uint32] | None:
    for name in COLOUR_FIELDS:
        if name in columns and columns[name].dtype.kind in "iuf" and columns[name].itemsize == 4:
            return columns[name].view(f"{columns[name].dtype.byteorder}u4")
    channels = [columns[name] for name in ("red", "green", "blue") if name in columns]
    if len(channels) < 3 or any(channel.dtype != np.uint8 for channel in channels):
        return None
    red, green, blue = (channel.ravel().astype(np.uint32) for channel in channels)
    return (red << 16 | green << 8 | blue).astype(np.uint32)
