"""A folder of meshes as shapes, each with the family that keeps near-duplicates together."""

import hashlib
import logging
import re
import zlib
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from pointmac_ros.errors import InputError
from pointmac_ros.formats.meshes import SUFFIXES, read_mesh
from pointmac_ros.geometry.shapes import Shape
from pointmac_ros.training.recipe import UNITS

_SMALLEST, _LARGEST = 0.005, 40.0  # metres
_LARGEST_USUAL = 8.0  # a typical mesh beyond this is more likely in millimetres than a bus
_HELD_OUT_SHARE = 0.08

log = logging.getLogger(__name__)


def read_meshes(folder: Path, units: str = "") -> list[Shape]:
    """Every usable mesh under `folder`, in metres with z up. The others are named and skipped.

    Without `units` they are taken to be in metres, unless their sizes say otherwise.
    """
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder of meshes")
    shapes = {}
    for path in _mesh_files(folder):
        try:
            shape = read_mesh(path).scaled([UNITS[units or "m"]] * 3).resting()
            shapes[path] = replace(shape, family=family_of(path.stem))
        except InputError as error:
            log.warning("skipping %s: %s", path, error)
    sizes = {path: shape.diagonal for path, shape in shapes.items()}
    if sizes and not units and (usual := np.median(list(sizes.values()))) > _LARGEST_USUAL:
        raise InputError(
            f"the meshes in {folder} are about {usual:.0f} across, which suggests millimetres; "
            f"say which with --units ({', '.join(UNITS)})"
        )
    for path, size in sizes.items():
        if not _SMALLEST <= size <= _LARGEST:
            log.warning("skipping %s: it is %.3g metres across; is --units right?", path, size)
            del shapes[path]
        elif not units and size > _LARGEST_USUAL:
            log.warning("%s is %.3g across, which is taken to be metres", path, size)
    if not shapes:
        raise InputError(f"{folder} holds no usable mesh ({', '.join(SUFFIXES)})")
    return list(shapes.values())


def fingerprint(folder: Path) -> str:
    """Changes with any mesh's name or content. Empty where there is no mesh to tell by."""
    paths, digest = _mesh_files(folder), hashlib.sha256()
    for path in paths:
        with suppress(OSError):  # reading the meshes names such a file
            digest.update(bytes(path.relative_to(folder)) + path.read_bytes())
    return digest.hexdigest() if paths else ""


def family_of(name: str) -> str:
    """A name less its numbers and variant letters: `a_cups`, `Cup2` and `cupB_01` are all `cup`."""
    words = re.findall(r"[A-Z]?[a-z]{2,}|[A-Z]{2,}(?![a-z])", name)
    return " ".join(word.lower().removesuffix("s") for word in words) or name.lower()


def held_out(shapes: list[Shape]) -> set[str]:
    """The families kept for validation: some, but never all, and the same on every machine."""
    families = sorted({shape.family for shape in shapes}, key=lambda f: (zlib.crc32(f.encode()), f))
    return set(families[: min(len(families) - 1, int(np.ceil(_HELD_OUT_SHARE * len(families))))])


def _mesh_files(folder: Path) -> list[Path]:
    return sorted(path for path in folder.rglob("*") if path.suffix.lower() in SUFFIXES)
