"""Rays against meshes, through Open3D: what a sensor hits, and what can be seen at all."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch

from pointmac_ros.geometry.arrays import Floats, Ints, unit
from pointmac_ros.geometry.sampling import farthest_points
from pointmac_ros.geometry.shapes import Shape


class Hits(NamedTuple):
    ranges: Floats
    """Inf where a ray hits nothing."""
    normals: Floats
    shapes: Ints
    """The index of the shape that was hit."""


class RayCaster:
    def __init__(self, shapes: Sequence[Shape]) -> None:
        import open3d  # here, so that training on prepared views runs without it

        self._as_tensor = open3d.core.Tensor.from_numpy
        self._scene = open3d.t.geometry.RaycastingScene(nthreads=1)
        for shape in shapes:
            self._scene.add_triangles(
                shape.vertices.astype(np.float32), shape.triangles.astype(np.uint32)
            )

    def cast(self, origins: Floats, directions: Floats) -> Hits:
        """Origins and unit directions (..., 3) broadcast against each other."""
        hits = self._scene.cast_rays(self._rays(origins, directions), nthreads=1)
        return Hits(*(hits[key].numpy() for key in ("t_hit", "primitive_normals", "geometry_ids")))

    def outer_surface(self, shape: Shape, count: int, rng: np.random.Generator) -> Floats:
        """Even samples (count, 6) of a shape in this scene: position, then outward normal.

        Artists' meshes have inner faces and any winding, so rays decide: a sample counts if some
        ray escapes from it, and its outside is the side from which more do.
        """
        points, normals = shape.sample(3 * count, rng)
        fan = unit(normals + 0.95 * unit(rng.normal(size=(4, len(points), 3))))
        clearance = 1e-4 * shape.diagonal * normals
        front, back = (
            self._escapes(points + side * clearance, side * fan).sum(0) for side in (1, -1)
        )
        surface = np.c_[points, normals * np.where(front >= back, 1, -1)[:, None]][front + back > 0]
        order = farthest_points(torch.from_numpy(surface[None, :, :3]), min(count, len(surface)))
        return surface[np.resize(order[0].numpy(), count)]

    def _escapes(self, origins: Floats, directions: Floats) -> Ints:
        return 1 - self._scene.test_occlusions(self._rays(origins, directions), nthreads=1).numpy()

    def _rays(self, origins: Floats, directions: Floats) -> object:
        rays = np.concatenate(np.broadcast_arrays(origins, directions), axis=-1, dtype=np.float32)
        return self._as_tensor(rays)
