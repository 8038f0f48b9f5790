"""Depth images of meshes, by a rasteriser that needs only Numba."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pointmac_ros.geometry.arrays import Floats, Ints, packed
from pointmac_ros.geometry.compiling import kernel
from pointmac_ros.geometry.depth_image import Camera
from pointmac_ros.geometry.poses import Pose
from pointmac_ros.geometry.shapes import Shape


class Rendering(NamedTuple):
    """Exact images (H, W)."""

    depth: Floats
    """0 where a ray hits nothing."""

    shapes: Ints
    """The index of the shape that was hit, or -1."""

    facing: Floats
    """The cosine between the ray and the surface's normal."""


def render(shapes: Sequence[Shape], pose: Pose, camera: Camera, size: tuple[int, int]) -> Rendering:
    """`pose` takes the camera's optical frame to the shapes', and `size` is height and width."""
    nearness, facing = np.zeros((2, *size), np.float32)
    owners, back, camera = np.full(size, -1, np.int32), pose.inverse(), Camera(*map(float, camera))
    for index, shape in enumerate(shapes):
        corners = back.apply(shape.vertices), packed(shape.triangles, np.int64)
        _draw(nearness, owners, facing, *corners, camera, index)
    depth = np.divide(1, nearness, out=np.zeros_like(nearness), where=nearness > 0)
    # The kernel left out the length of each ray, which is the same for all shapes.
    x, y = (
        (np.arange(size[1]) - camera.cx) / camera.fx,
        (np.arange(size[0]) - camera.cy) / camera.fy,
    )
    facing /= np.sqrt(np.add.outer(y * y + 1, x * x, dtype=np.float32))
    return Rendering(depth, owners, facing)


@kernel
def _draw(
    nearness: Floats,
    owners: Ints,
    facing: Floats,
    vertices: Floats,
    triangles: Ints,
    camera: Camera,
    owner: int,
) -> None:
    """A ray meets a triangle if it lies within the three planes through the eye and the edges.

    That holds for triangles which pass behind the camera too, so none needs clipping.
    """
    (height, width), edges = nearness.shape, np.empty((3, 3))
    for corners in triangles:
        top, bottom, ahead = np.inf, -np.inf, 0
        for k in range(3):
            a, b = corners[(k + 1) % 3], corners[(k + 2) % 3]
            for axis in range(3):
                i, j = (axis + 1) % 3, (axis + 2) % 3
                edges[k, axis] = vertices[a, i] * vertices[b, j] - vertices[a, j] * vertices[b, i]
            if vertices[a, 2] > 1e-6:
                v = camera.fy * vertices[a, 1] / vertices[a, 2] + camera.cy
                top, bottom, ahead = min(top, v), max(bottom, v), ahead + 1
        first = vertices[corners[0]]
        volume = first[0] * edges[0, 0] + first[1] * edges[0, 1] + first[2] * edges[0, 2]
        if not ahead or abs(volume) < 1e-18:
            continue
        if ahead < 3:
            top, bottom = 0.0, height - 1.0
        edges /= volume
        # 1 / z is linear in the ray (x, y, 1), with these coefficients.
        nx, ny, nz = edges[:, 0].sum(), edges[:, 1].sum(), edges[:, 2].sum()
        scale = 1 / np.sqrt(nx * nx + ny * ny + nz * nz)
        for row in range(int(np.ceil(min(max(top, 0), height))), int(min(bottom + 1, height))):
            y, left, right = (row - camera.cy) / camera.fy, 0.0, width - 1.0
            for k in range(3):
                slope, level = edges[k, 0], edges[k, 1] * y + edges[k, 2]
                if slope > 0:
                    left = max(left, camera.cx - camera.fx * level / slope)
                elif slope < 0:
                    right = min(right, camera.cx - camera.fx * level / slope)
                elif level < 0:
                    right = -1.0
            if left > right + 2e-9:
                continue
            step, start = nx / camera.fx, ny * y + nz - nx * camera.cx / camera.fx
            for column in range(int(np.ceil(left - 1e-9)), int(right + 1e-9) + 1):
                near = np.float32(start + step * column)
                if near > nearness[row, column]:
                    nearness[row, column], owners[row, column] = near, owner
                    facing[row, column] = near * scale
