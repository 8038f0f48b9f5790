"""Where a moveit_msgs/CollisionObject is."""

from typing import Any

import numpy as np

from pointmac_ros.geometry.arrays import Floats
from pointmac_ros.geometry.boxes import Box
from pointmac_ros.messages.geometry import pose_of, vector_of


def outline_of(item: Any) -> Floats:
    """Points (N, 3) whose convex hull holds all its shapes, in the frame of its header."""
    meshes = [np.reshape([vector_of(v) for v in mesh.vertices], (-1, 3)) for mesh in item.meshes]
    shapes = [
        *zip(meshes, item.mesh_poses, strict=False),
        *zip(map(_corners, item.primitives), item.primitive_poses, strict=False),
    ]
    parts = [pose_of(pose.position, pose.orientation).apply(points) for points, pose in shapes]
    return pose_of(item.pose.position, item.pose.orientation).apply(
        np.concatenate([np.zeros((0, 3)), *parts])
    )


def _corners(primitive: Any) -> Floats:
    size = np.resize(primitive.dimensions, 3)
    if primitive.type == primitive.SPHERE:
        size = 2 * size[[0, 0, 0]]
    elif primitive.type != primitive.BOX:  # a cylinder or a cone: height, then radius
        size = size[[1, 1, 0]] * [2, 2, 1]
    return Box(np.zeros(3), np.eye(3), size).corners()
