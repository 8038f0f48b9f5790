"""Transforms from tf2, at a message's own stamp."""

import time
from collections.abc import Callable
from functools import cache

from rclpy.node import Node
from rclpy.time import Time
from std_msgs.msg import Header

from pointmac_ros.errors import one_line
from pointmac_ros.geometry.poses import Pose
from pointmac_ros.messages.geometry import pose_of
from pointmac_ros.messages.hints import Lookup
from pointmac_ros.pipeline.settings import Settings


class Transforms:
    """A frame that is the message's own needs no lookup, and so no tf2."""

    def __init__(self, node: Node, settings: Settings, warn: Callable[[str], None]) -> None:
        self._warn, self._listener = warn, None
        self._longest_wait = settings.transform_wait_ms / 1000
        named = settings.gravity_frame, settings.sensor_frame, settings.fixed_frame
        if not (any(named) or settings.workspace_frame or settings.input == "boxes"):
            return
        try:
            import tf2_ros
        except ImportError:
            return  # reported if a lookup is ever needed
        self._listener = tf2_ros.TransformListener(tf2_ros.Buffer(), node)
        self._lookup_error = tf2_ros.TransformException

    def into(self, header: Header) -> Lookup:
        """A transform that cannot be had is None, with a warning."""
        give_up = time.monotonic() + self._longest_wait
        return cache(lambda source: self._find(source, header, give_up))

    def forget(self) -> None:
        """After time has jumped back, tf2 would refuse all new transforms as too old."""
        if self._listener is not None:
            self._listener.buffer.clear()

    def close(self) -> None:
        if self._listener is not None:
            self._listener.unregister()

    def _find(self, source: str, header: Header, give_up: float) -> Pose | None:
        if source == header.frame_id:
            return Pose()
        problem = "the package tf2_ros is not installed"
        # Polled here because tf2's own timeout sleeps 20 ms at a time.
        while self._listener is not None:
            try:
                stamp = Time.from_msg(header.stamp)
                found = self._listener.buffer.lookup_transform(header.frame_id, source, stamp)
                return pose_of(found.transform.translation, found.transform.rotation)
            except (self._lookup_error, ValueError) as error:
                problem = one_line(error)
            if time.monotonic() > give_up:
                break
            time.sleep(0.002)
        self._warn(
            f"completing without a transform from {source!r} to {header.frame_id!r}, and "
            f"skipping what needs it: {problem}"
        )
        return None
