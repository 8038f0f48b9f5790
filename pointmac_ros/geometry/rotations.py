"""Rotation matrices and ROS's quaternions (x, y, z, w), without bringing SciPy into the node."""

import numpy as np

from pointmac_ros.geometry.arrays import Floats, unit


def quaternion_of(rotation: Floats) -> Floats:
    """The main eigenvector of 4qqᵀ, which has no special case at half turns."""
    skew = (rotation - rotation.T)[[2, 0, 1], [1, 2, 0]]
    trace = np.trace(rotation)
    outer = np.block(
        [[rotation + rotation.T + (1 - trace) * np.eye(3), skew[:, None]], [skew, 1 + trace]]
    )
    quaternion = np.linalg.eigh(outer)[1][:, -1]
    return -quaternion if quaternion[3] < 0 else quaternion


def rotate(vector: Floats, quaternion: Floats) -> Floats:
    axis, w = np.split(unit(quaternion), [3])
    return vector + 2 * np.cross(axis, np.cross(axis, vector) + w * vector)
