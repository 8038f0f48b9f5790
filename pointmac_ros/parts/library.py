"""A folder of parts. Only the files that were learned are ever written."""

import logging
import re
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import count
from pathlib import Path
from textwrap import shorten

import numpy as np

from pointmac_ros.atomic import write_atomically
from pointmac_ros.errors import InputError, one_line
from pointmac_ros.formats import meshes, ply
from pointmac_ros.formats.clouds import READERS, read_scan
from pointmac_ros.formats.records import Records, vectors
from pointmac_ros.formats.scan import Layout, Scan, check_bytes, naming
from pointmac_ros.formats.units import METRES_IN
from pointmac_ros.geometry.arrays import Floats, lengths
from pointmac_ros.geometry.clouds import moments
from pointmac_ros.geometry.sampling import subsample
from pointmac_ros.parts.part import POINTS, KnownPart

log = logging.getLogger(__name__)

MOST_PARTS, MOST_LEARNED = 5000, 1000
FORMAT_VERSION = 1
_MARK = "pointmac learned part, format"
_COMPANIONS = {".mtl", ".png", ".jpg", ".md", ".json", ".yaml"}  # of meshes, and not worth a word
_FEWEST_POINTS = 100
_SMALLEST, _LIKELY_MILLIMETRES, _LARGEST = 0.005, 8.0, 40.0  # metres across, as in training


class Library:
    def __init__(self, parts: Iterable[KnownPart] = (), folder: Path | None = None) -> None:
        self.parts: list[KnownPart] = []
        self.signatures: Floats = np.zeros((0, 10))
        self._folder, self._writer = folder, ThreadPoolExecutor(1, "pointmac")
        for part in parts:
            self._put(part)

    @classmethod
    def read(cls, folder: Path, units: str = "", create: bool = False) -> "Library":
        """A bad file is named in the log, and costs only itself."""
        if create:
            with suppress(OSError):  # which the next line reports
                folder.mkdir(parents=True)
        if not folder.is_dir():
            raise InputError(f"parts must name a folder, and {folder} is none")
        suffixes = {*meshes.SUFFIXES, *READERS}
        paths = [p for p in sorted(folder.iterdir()) if not p.name.startswith(".")]
        if unread := [p.name for p in paths if p.suffix.lower() not in suffixes | _COMPANIONS]:
            log.warning(
                "left out %s of %s: a part is a cloud, or a mesh as %s",
                *(shorten(" ".join(map(repr, unread)), 200), folder, " ".join(meshes.SUFFIXES)),
            )
        paths = [p for p in paths if p.suffix.lower() in suffixes]
        if len(paths) > MOST_PARTS:
            raise InputError(f"{folder} holds {len(paths)} parts, and the limit is {MOST_PARTS}")
        parts: dict[str, KnownPart] = {}
        for path in paths:
            try:
                if path.stem in parts:
                    raise InputError(f"{path}: another file has its name")
                parts[path.stem] = read_part(path, units)
            except (InputError, OSError, ImportError) as error:
                log.warning(
                    "left out the part %s",
                    error if isinstance(error, InputError) else f"{path}: {error}",
                )
        if not parts and not create:
            log.warning("%s holds no part that can be used", folder)
        return cls(parts.values(), folder)

    @property
    def has_room(self) -> bool:
        return (
            sum(part.is_learned for part in self.parts) < MOST_LEARNED
            and len(self.parts) < MOST_PARTS
        )

    def new_name(self) -> str:
        files = [path.stem.lower() for path in self._folder.glob("*")] if self._folder else []
        taken = {*files, *(part.name for part in self.parts)}
        return next(name for n in count(1) if (name := f"learned_{n:04d}") not in taken)

    def save(self, part: KnownPart) -> None:
        """Add a learned part, or replace its earlier state. It is written in the background."""
        is_new = all(known.name != part.name for known in self.parts)
        self._put(part)
        if self._folder:
            self._writer.submit(_write, self._folder / f"{part.name}.ply", part, is_new)

    def flush(self) -> None:
        self._writer.submit(lambda: None).result()

    def _put(self, part: KnownPart) -> None:
        part.grid  # noqa: B018 (made now, so that no frame waits for it)
        others = [index for index, known in enumerate(self.parts) if known.name != part.name]
        self.parts = [*(self.parts[index] for index in others), part]
        self.signatures = np.vstack([self.signatures[others], part.signature])


def read_part(path: Path, units: str = "") -> KnownPart:
    suffix, normals = path.suffix.lower(), None
    if suffix not in meshes.SUFFIXES:
        scan = read_scan(path)
        points, units = vectors(scan.records), units if scan.units == "m" else scan.units
    with naming(path):
        check_bytes(path.stat().st_size)
        if version := _version_of(path):
            return _read_learned(path, version)
        if suffix == ".ply" and not re.search(rb"element\s+face\s+[1-9]", _head(path)):
            points = vectors(_vertices(path))
        elif suffix in meshes.SUFFIXES:
            points, normals = meshes.read_mesh(path).sample(4 * POINTS, np.random.default_rng(0))
        kept = np.isfinite(points).all(1)
        points = _checked(points[kept] * METRES_IN[units or "m"], bool(units))
    return KnownPart.of(path.stem, points, None if normals is None else normals[kept])


def _checked(points: Floats, has_units: bool) -> Floats:
    if len(np.unique(subsample(points, POINTS), axis=0)) < _FEWEST_POINTS:
        raise InputError(f"it has fewer than {_FEWEST_POINTS} distinct points")
    size = float(lengths(np.ptp(points, axis=0)))
    if np.linalg.eigvalsh(moments(points)[1])[1] < (1e-4 * size) ** 2:
        raise InputError("its points lie on one line")
    if size > _LIKELY_MILLIMETRES and not has_units:
        raise InputError(f"it is {size:.0f} across, which suggests millimetres; set parts_units")
    if not _SMALLEST < size < _LARGEST:
        raise InputError(
            f"it is {size:.3g} m across, not {_SMALLEST} to {_LARGEST:g}; check parts_units"
        )
    return points


def _head(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(4096).partition(b"end_header")[0].lower()


def _version_of(path: Path) -> int:
    """0 for a user's own file."""
    found = (
        re.search(rf"comment {_MARK} (\d+)".encode(), _head(path))
        if path.suffix == ".ply"
        else None
    )
    return int(found[1]) if found else 0


def _vertices(path: Path) -> Records:
    try:
        return ply.read_vertices(path, Layout())
    except (ValueError, TypeError) as error:
        raise InputError(one_line(error)) from error


def _read_learned(path: Path, version: int) -> KnownPart:
    if version > FORMAT_VERSION:
        raise InputError(f"it has format version {version}; upgrade pointmac_ros")
    rows = _vertices(path)
    if missing := {"nx", "ny", "nz", "uncertainty", "observed"} - {*(rows.dtype.names or ())}:
        raise InputError(f"it is marked as learned, but lacks {', '.join(sorted(missing))}")
    arrays = vectors(rows), vectors(rows, "n"), rows["uncertainty"].astype(float)
    if not all(np.isfinite(array).all() for array in arrays):
        raise InputError("it has NaN or Inf values")
    _checked(arrays[0], has_units=True)
    return KnownPart.of(path.stem, *arrays, rows["observed"] > 0)


def _write(path: Path, part: KnownPart, is_new: bool) -> None:
    names = [*"xyz", "nx", "ny", "nz", "uncertainty"]
    columns = np.c_[
        part.to_own.apply(part.points), part.to_own.turn(part.normals), part.uncertainty
    ]
    rows = np.empty(len(columns), [*((name, "<f4") for name in names), ("observed", "u1")])
    for name, column in zip([*names, "observed"], [*columns.T, part.measured], strict=True):
        rows[name] = column
    try:
        if not (is_new or path.exists()):  # writing it again would make a duplicate
            raise OSError("it was renamed or removed; restart to refine it under its new name")
        if path.exists() and not _version_of(path):
            raise OSError("a file of your own has its name")
        write_atomically(path, ply.encode(Scan(rows), f"{_MARK} {FORMAT_VERSION}"))
    except OSError as error:
        log.warning("the learned part %s could not be saved: %s", path, error)
