"""A closed surface for an object, as a PLY mesh."""

from pathlib import Path
from typing import Any

import numpy as np
import open3d

from pointmac_ros.atomic import write_atomically
from pointmac_ros.completion.result import Completion, Status
from pointmac_ros.formats.ply import encode_mesh
from pointmac_ros.geometry.shapes import Shape

_DEPTH = 6  # 64 cells across, about the spacing of the inferred points
_THINNEST = 1e-3  # metres


def write_mesh(path: Path, result: Completion, unit: float) -> None:
    """An object that was not completed has no surface to close, so it gets its box."""
    mesh = _surface(result) if result.status is Status.COMPLETED else None
    if mesh is None or not mesh.has_triangles():
        size = np.maximum(result.box.size, _THINNEST)
        mesh = open3d.geometry.TriangleMesh.create_box(*size).translate(-size / 2)
    origin = np.zeros(3)
    mesh.rotate(result.box.rotation, origin).translate(result.box.center).scale(1 / unit, origin)
    # Open3D's own writer reports success on a full disk.
    write_atomically(
        path, encode_mesh(Shape(np.asarray(mesh.vertices), np.asarray(mesh.triangles)))
    )


def _surface(result: Completion) -> Any:
    """Poisson's, in the box's frame, since Open3D solves it in single precision."""
    box, vectors = result.box, open3d.utility.Vector3dVector
    cloud = open3d.geometry.PointCloud(vectors((result.points - box.center) @ box.rotation))
    cloud.normals = vectors(result.normals @ box.rotation)
    found, _ = open3d.geometry.TriangleMesh.create_from_point_cloud_poisson(
        cloud, depth=_DEPTH, scale=1.3, n_threads=1
    )
    return found
