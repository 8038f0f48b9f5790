"""Any cloud file, read or written by its suffix."""

import importlib
import re
import warnings
from pathlib import Path

from pointmac_ros.atomic import write_atomically
from pointmac_ros.errors import InputError, one_line, raise_if_interrupted
from pointmac_ros.formats.scan import Layout, Scan, check_bytes, naming

# Imported when needed, so that one format's library is not needed for another.
READERS = {
    ".pcd": "pcd.read",
    ".ply": "ply.read",
    **dict.fromkeys(
        (".xyz", ".txt", ".csv", ".tsv", ".asc", ".pts", ".xyzn", ".xyzrgb"), "text.read"
    ),
    ".npy": "arrays.read_npy",
    ".npz": "arrays.read_npz",
    ".bin": "sweeps.read",
}
WRITERS = {".pcd": "pcd", ".ply": "ply", ".npz": "arrays"}
_FOR_PROGRAMMERS = re.compile(r"; use `usecols`.*| If you trust the file.*")
_ADVICE = {
    ".bag": "convert a ROS 1 bag with rosbags-convert",
    ".cdr": "one serialised message does not say its type, so give the bag that holds it",
    **dict.fromkeys((".las", ".laz", ".e57", ".obj", ".stl"), "save it as PLY or PCD first"),
    **dict.fromkeys((".xls", ".xlsx", ".ods"), "save the sheet as CSV"),
}


def read_scan(path: Path, layout: Layout | None = None, suffix: str = "") -> Scan:
    """Raises `InputError`, with the path and the cause, whatever is wrong with the file."""
    if not path.is_file():
        raise InputError(f"{path} is not a file")
    suffix = suffix or path.suffix.lower()
    if suffix not in READERS:
        advice = _ADVICE.get(suffix, f"those are {' '.join(READERS)}, and ROS 2 bags")
        raise InputError(f"{path} has no suffix of a cloud that can be read; {advice}")
    module, function = READERS[suffix].split(".")
    reader = getattr(importlib.import_module(f"{__package__}.{module}"), function)
    with naming(path), warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)  # NumPy's, of a table with no rows
        check_bytes(size := path.stat().st_size)
        if not size:
            raise InputError("it is empty")
        try:
            return reader(path, layout or Layout())
        except InputError:
            raise
        except MemoryError as error:
            raise InputError("there is not enough memory to read it") from error
        except Exception as error:  # the libraries let out whatever their parsers raise
            raise_if_interrupted(error)
            kind, cause = suffix[1:].upper(), _FOR_PROGRAMMERS.sub("", one_line(error))
            raise InputError(
                f"it cannot be read as {kind}, and may be damaged or cut short: {cause}"
            ) from error


def write_cloud(path: Path, scan: Scan) -> None:
    module = importlib.import_module(f"{__package__}.{WRITERS[path.suffix.lower()]}")
    write_atomically(path, module.encode(scan))
