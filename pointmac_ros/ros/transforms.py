"""Where the sensor was and which way was up, from tf2 at a cloud's own stamp."""

import time
from collections.abc import Callable
from dataclasses import replace

import numpy as np
from geometry_msgs.msg import Transform
from rclpy.node import Node
from rclpy.time import Time
from std_msgs.msg import Header

from pointmac_ros.errors import one_line
from pointmac_ros.geometry.rotations import rotate
from pointmac_ros.pipeline.frame import Frame
from pointmac_ros.pipeline.settings import Settings

_LONGEST_WAIT = 0.02  # seconds, for both lookups; it comes out of the frame's budget


class Transforms:
    """A frame that is the cloud's own needs no lookup, and so no tf2."""

    def __init__(self, node: Node, settings: Settings, warn: Callable[[str], None]) -> None:
        self._gravity_frame, self._sensor_frame = settings.gravity_frame, settings.sensor_frame
        self._warn, self._listener = warn, None
        if not (self._gravity_frame or self._sensor_frame):
            return
        try:
            import tf2_ros
        except ImportError:
            return  # reported if a lookup is ever needed
        self._listener = tf2_ros.TransformListener(tf2_ros.Buffer(), node)
        self._lookup_error = tf2_ros.TransformException

    def add_hints(self, frame: Frame, header: Header) -> Frame:
        """A hint that cannot be had stays unknown, with a warning."""
        give_up = time.monotonic() + _LONGEST_WAIT
        if gravity := self._find(self._gravity_frame, header, give_up):
            turn = gravity.rotation
            up = rotate(np.array([0.0, 0, 1]), np.array([turn.x, turn.y, turn.z, turn.w]))
            frame = replace(frame, up=up)
        if sensor := self._find(self._sensor_frame, header, give_up):
            place = sensor.translation
            frame = replace(frame, sensor_origin=np.array([place.x, place.y, place.z]))
        elif self._sensor_frame:
            frame = replace(frame, origin_may_be_sensor=False)
        return frame

    def close(self) -> None:
        if self._listener is not None:
            self._listener.unregister()

    def _find(self, source: str, header: Header, give_up: float) -> Transform | None:
        if not source:
            return None
        if source == header.frame_id:
            return Transform()
        problem = "the package tf2_ros is not installed"
        # Polled here because tf2's own timeout sleeps 20 ms at a time.
        while self._listener is not None:
            try:
                stamp = Time.from_msg(header.stamp)
                return self._listener.buffer.lookup_transform(
                    header.frame_id, source, stamp
                ).transform
            except (self._lookup_error, ValueError) as error:
                problem = one_line(error)
            if time.monotonic() > give_up:
                break
            time.sleep(0.002)
        self._warn(
            f"completing without a transform from {source!r} to {header.frame_id!r}: {problem}"
        )
        return None
