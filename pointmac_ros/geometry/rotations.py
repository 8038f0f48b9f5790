"""Rotation matrices and ROS's quaternions (x, y, z, w), without bringing SciPy into the node."""

import numpy as np

from pointmac_ros.geometry.arrays import Floats, unit


def quaternion_of(rotation: Floats) -> Floats:
    """From the longest row of 4qqᵀ, so that half turns are no special case."""
    (xx, xy, xz), (yx, yy, yz), (zx, zy, zz) = rotation.tolist()
    outer = np.array(
        [
            [1 + xx - yy - zz, xy + yx, xz + zx, zy - yz],
            [xy + yx, 1 - xx + yy - zz, yz + zy, xz - zx],
            [xz + zx, yz + zy, 1 - xx - yy + zz, yx - xy],
            [zy - yz, xz - zx, yx - xy, 1 + xx + yy + zz],
        ]
    )
    quaternion = unit(outer[outer.diagonal().argmax()])
    return -quaternion if quaternion[3] < 0 else quaternion


def rotate(vector: Floats, quaternion: Floats) -> Floats:
    axis, w = np.split(unit(quaternion), [3])
    return vector + 2 * np.cross(axis, np.cross(axis, vector) + w * vector)
