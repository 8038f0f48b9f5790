"""Transforms from tf2."""

import time

from rclpy.node import Node
from rclpy.time import Time
from std_msgs.msg import Header

from pointmac_ros.errors import one_line
from pointmac_ros.geometry.poses import Pose
from pointmac_ros.messages.geometry import pose_of
from pointmac_ros.messages.transforms import NoTransformError, Transforms
from pointmac_ros.pipeline.settings import INPUTS, Settings


class LiveTransforms(Transforms):
    """tf2 is needed only once a frame other than the message's own is asked for."""

    def __init__(self, node: Node, settings: Settings) -> None:
        self._listener, self._longest_wait = None, settings.transform_wait_ms / 1000
        self._why_not = "the node was configured with no frames, and so does not listen to tf"
        named = (
            settings.gravity_frame,
            settings.sensor_frame,
            settings.fixed_frame,
            settings.workspace_frame,
        )
        if not (any(named) or settings.robot or len(INPUTS[settings.input]) > 1):
            return  # listening costs time, at the rate of the robot's joints
        try:
            import tf2_ros
        except ImportError:
            self._why_not = "the package tf2_ros is not installed"
            return
        self._listener = tf2_ros.TransformListener(tf2_ros.Buffer(), node)
        self._lookup_error = tf2_ros.TransformException

    def find(self, source: str, header: Header, wait: bool) -> Pose:
        if self._listener is None:
            raise NoTransformError(self._why_not)
        give_up = time.monotonic() + wait * self._longest_wait
        while True:  # polled, because tf2's own timeout sleeps 20 ms at a time
            try:
                stamp = Time.from_msg(header.stamp)
                found = self._listener.buffer.lookup_transform(header.frame_id, source, stamp)
                return pose_of(found.transform.translation, found.transform.rotation)
            except (self._lookup_error, ValueError) as error:
                if time.monotonic() >= give_up:
                    raise NoTransformError(one_line(error)) from error
            time.sleep(0.002)

    def forget(self) -> None:
        if self._listener is not None:
            self._listener.buffer.clear()

    def close(self) -> None:
        if self._listener is not None:
            self._listener.unregister()
