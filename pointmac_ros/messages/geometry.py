"""geometry_msgs and stamps as plain numbers, and back."""

from typing import Any

import numpy as np

from pointmac_ros.geometry.arrays import Floats
from pointmac_ros.geometry.boxes import Box
from pointmac_ros.geometry.poses import Pose, quaternion_of


def seconds_of(stamp: Any) -> float:
    return float(stamp.sec + 1e-9 * stamp.nanosec)


def vector_of(message: Any) -> Floats:
    return np.array([message.x, message.y, message.z], np.float64)


def pose_of(position: Any, orientation: Any) -> Pose:
    """A quaternion of zeros, as an unset one often is, turns nothing."""
    return Pose.of(vector_of(position), np.append(vector_of(orientation), orientation.w))


def fill_vector(message: Any, vector: Floats) -> Any:
    message.x, message.y, message.z = vector.tolist()
    return message


def fill_pose(message: Any, box: Box | Pose) -> None:
    """A pose, or a box's centre and axes."""
    fill_vector(message.position, box.center if isinstance(box, Box) else box.translation)
    turn = message.orientation
    turn.x, turn.y, turn.z, turn.w = quaternion_of(box.rotation).tolist()
