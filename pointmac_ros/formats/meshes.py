"""One mesh file as a shape, or the reason why it is none."""

import io
import re
from pathlib import Path

import numpy as np

from pointmac_ros.errors import InputError, one_line
from pointmac_ros.geometry.arrays import lengths
from pointmac_ros.geometry.shapes import Shape

SUFFIXES = (".ply", ".stl", ".obj", ".off", ".glb")
_FACE_COUNT = re.compile(rb"^(?:element face|\w*OFF\s(?:#.*\n)*\d+) (\d+)", re.MULTILINE)


def read_mesh(path: Path) -> Shape:
    """In the file's own units, with z up, and without the vertices that no triangle uses."""
    import trimesh  # and not Open3D, which silently drops an OBJ's four-cornered faces

    kind = path.suffix.lower()[1:]
    try:
        content = _tidied(path.read_bytes(), kind)
        mesh = trimesh.load_mesh(io.BytesIO(content), kind, process=False, skip_materials=True)
    except Exception as error:  # trimesh lets out whatever its parsers raise
        raise InputError(f"it cannot be read ({one_line(error)})") from error
    vertices, triangles = np.array(mesh.vertices), np.array(mesh.faces)
    if not len(triangles):
        raise InputError("it has no triangles that can be read")
    if (promised := _FACE_COUNT.search(content[:4096])) and len(triangles) < int(promised[1]):
        raise InputError(f"it promises {int(promised[1])} faces, but holds {len(triangles)}")
    if triangles.min() < 0 or triangles.max() >= len(vertices):
        raise InputError("its triangles name vertices that it lacks")
    used, corners = np.unique(triangles, return_inverse=True)
    shape = Shape(vertices[used], corners.reshape(-1, 3))
    if not np.isfinite(shape.vertices).all():
        raise InputError("it has NaN or Inf vertices")
    if lengths(shape.area_vectors()).sum() <= 1e-6 * shape.diagonal**2:
        raise InputError("it has no area")
    return shape.turned("x", np.pi / 2) if kind == "glb" else shape  # glTF prescribes y up


def _tidied(content: bytes, kind: str) -> bytes:
    """trimesh silently loses a line that starts with a byte order mark, an indent or a tab."""
    if kind not in ("obj", "off") and not re.search(rb"format\s+ascii", content[:64]):
        return content
    lines = content.decode("utf-8-sig", errors="replace").splitlines()
    return "".join(" ".join(line.split()) + "\n" for line in lines if line.strip()).encode()
