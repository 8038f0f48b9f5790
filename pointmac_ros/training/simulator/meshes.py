"""A folder of meshes as shapes, each with the family that keeps near-duplicates together."""

import logging
import re
import zlib
from pathlib import Path

import numpy as np

from pointmac_ros.errors import InputError, one_line
from pointmac_ros.geometry.arrays import lengths
from pointmac_ros.training.recipe import UNITS
from pointmac_ros.training.simulator.shapes import Shape

SUFFIXES = (".ply", ".stl", ".obj", ".off", ".glb")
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
    for path in sorted(path for path in folder.rglob("*") if path.suffix.lower() in SUFFIXES):
        try:
            shapes[path] = _read_mesh(path, UNITS[units or "m"])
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
    if not shapes:
        raise InputError(f"{folder} holds no usable mesh ({', '.join(SUFFIXES)})")
    return list(shapes.values())


def family_of(name: str) -> str:
    """A name less its numbers and variant letters: `a_cups`, `Cup2` and `cupB_01` are all `cup`."""
    words = re.findall(r"[A-Z]?[a-z]{2,}|[A-Z]{2,}(?![a-z])", name)
    return " ".join(word.lower().removesuffix("s") for word in words) or name.lower()


def held_out(shapes: list[Shape]) -> set[str]:
    """The families kept for validation: some, but never all, and the same on every machine."""
    families = sorted({shape.family for shape in shapes}, key=lambda f: (zlib.crc32(f.encode()), f))
    return set(families[: min(len(families) - 1, int(np.ceil(_HELD_OUT_SHARE * len(families))))])


def _read_mesh(path: Path, metres: float) -> Shape:
    import trimesh  # and not Open3D, which silently drops an OBJ's four-cornered faces

    try:
        mesh = trimesh.load_mesh(path, process=False, skip_materials=True)
    except Exception as error:  # trimesh lets out whatever its parsers raise
        raise InputError(f"it cannot be read ({one_line(error)})") from error
    shape = Shape(np.array(mesh.vertices), np.array(mesh.faces), family_of(path.stem))
    if not len(shape.triangles):
        raise InputError("it has no triangles that can be read")
    if shape.triangles.min() < 0 or shape.triangles.max() >= len(shape.vertices):
        raise InputError("its triangles name vertices that it lacks")
    if not np.isfinite(shape.vertices).all():
        raise InputError("it has NaN or Inf vertices")
    if lengths(shape.area_vectors()).sum() <= 1e-6 * shape.diagonal**2:
        raise InputError("it has no area")
    if path.suffix.lower() == ".glb":  # glTF prescribes y up
        shape = shape.turned("x", np.pi / 2)
    return shape.scaled([metres] * 3).resting()
