"""The chosen input's subscriptions: messages in, whole frames out, and why none comes."""

import math
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import partial
from typing import Any

from rclpy.node import Node
from rclpy.qos import QoSProfile, ReliabilityPolicy
from sensor_msgs.msg import CameraInfo, Image, PointCloud2

from pointmac_ros.errors import InputError, one_line
from pointmac_ros.messages.bursts import Burst
from pointmac_ros.messages.images import view_depth, view_mask
from pointmac_ros.messages.pointcloud2 import view_cloud
from pointmac_ros.pipeline.frame import MOST_OBJECTS
from pointmac_ros.pipeline.settings import INPUTS, Settings
from pointmac_ros.ros.health import Health
from pointmac_ros.ros.packages import require
from pointmac_ros.ros.pairing import Pairing
from pointmac_ros.ros.subscriptions import CountingSubscription
from pointmac_ros.ros.timers import repeating

_TYPES = {"depth": Image, "mask": Image, "camera_info": CameraInfo}
_FOREIGN_TYPES = {
    ("autoware", "clusters"): ("tier4_perception_msgs.msg", "DetectedObjectsWithFeature"),
    ("depth_yolo", "detections"): ("yolo_msgs.msg", "DetectionArray"),
    ("boxes", "detections"): ("vision_msgs.msg", "Detection3DArray"),
}
_CHECKS: dict[str, Callable[[Any], object]] = {"depth": view_depth, "mask": view_mask}
_QUIET = 3.0  # seconds


class Intake:
    """Raises `InputError` if a package that it needs is missing, or a topic's name is wrong."""

    def __init__(self, node: Node, settings: Settings, health: Health) -> None:
        self._node, self._settings, self._health = node, settings, health
        self._roles = INPUTS[settings.input]
        self._types = {role: _type_of(settings.input, role) for role in self._roles}
        self.topics = {role: self._resolved(role) for role in self._roles}
        self._reliability = ReliabilityPolicy[settings.reliability.upper()]
        self._reset()

    def listen(self, deliver: Callable[[Sequence[Any]], None], stack: ExitStack) -> None:
        self._deliver = deliver
        self._reset()
        stack.callback(self._stop)
        depth = MOST_OBJECTS if self._burst else 5 if self._pairing else 1
        qos = QoSProfile(depth=depth, reliability=self._reliability)
        count_lost = partial(self._health.count, "lost")
        for role, kind in self._types.items():
            name, callback = getattr(self._settings, role), partial(self._on_message, role)
            CountingSubscription(self._node, kind, name, qos, callback, count_lost, stack)
        if burst := self._burst:
            repeating(self._node, 0.01, lambda: self._send(*burst.poll(time.monotonic())), stack)

    def explain_silence(self) -> str:
        """Empty while frames come."""
        now = time.monotonic()
        if now - self._sent_at < _QUIET:
            return ""
        for role in self._roles:
            needed = role != "camera_info" or self._info is None
            if needed and now - self._heard_at.get(role, -_QUIET) >= _QUIET:
                return self._explain_topic(role)
        if not self._pairing or self._malformed:
            return "every message is malformed"
        first, second = (self.topics[role] for role in self._roles[:2])
        return (
            f"stamps never pair: {second} is {self._pairing.lag:.3f} s behind {first}, and "
            f"pairing_ms is {self._settings.pairing_ms:g}; are they on one clock?"
        )

    def _stop(self) -> None:
        """Count the frames that were not yet whole, and let go of their messages."""
        del self._deliver
        if self._pairing:
            self._pairing.start_afresh()
        if self._burst and self._burst.poll(math.inf):
            self._health.dropped("skipped")

    def _reset(self) -> None:
        settings, unpaired = self._settings, partial(self._health.dropped, "unpaired")
        self._pairing = Pairing(settings, self._send, unpaired) if len(self._roles) > 1 else None
        self._burst = (
            Burst(settings.pairing_ms / 1000) if settings.input == "cluster_clouds" else None
        )
        self._info: CameraInfo | None = None
        self._heard_at: dict[str, float] = {}
        self._malformed: set[str] = set()
        self._sent_at = time.monotonic()

    def _on_message(self, role: str, message: Any) -> None:
        self._heard_at[role] = now = time.monotonic()
        try:
            # Checked here, so that a malformed message cannot displace a good one that is waiting.
            if check := view_cloud if isinstance(message, PointCloud2) else _CHECKS.get(role):
                check(message)
            if message.header.stamp.sec < 0:
                raise InputError("its stamp is negative")
        except InputError as error:
            self._malformed.add(role)
            self._health.warn(f"dropped a frame: {error}")
            if role == self._roles[0]:  # any other leaves its frame to be counted as unpaired
                self._health.dropped("malformed")
            return
        self._malformed.discard(role)
        if role == "camera_info":  # some drivers send it once, or with stamps of their own
            self._info = message
        elif self._pairing:
            self._pairing.add(self._roles.index(role), message)
        else:
            self._send(*(self._burst.add(message, now) if self._burst else [message]))

    def _send(self, *messages: Any) -> None:
        if "camera_info" in self._roles:
            if self._info is None:
                self._health.dropped("unpaired")
                return
            messages = (*messages, self._info)
        if messages:
            self._sent_at = time.monotonic()
            self._deliver(messages)

    def _explain_topic(self, role: str) -> str:
        topic, wanted = self.topics[role], self._types[role].__name__
        publishers = self._node.get_publishers_info_by_topic(topic)
        if not publishers:
            return f"nothing publishes {topic}"
        if not any(p.topic_type.endswith(f"/{wanted}") for p in publishers):
            return f"{topic} is a {publishers[0].topic_type}, and this input reads a {wanted}"
        if self._reliability != ReliabilityPolicy.RELIABLE:
            return f"nothing arrives on {topic}; it is idle, or too large for best effort"
        if all(p.qos_profile.reliability == ReliabilityPolicy.BEST_EFFORT for p in publishers):
            return f"incompatible QoS: {topic} is best effort, so set reliability to best_effort"
        return f"nothing arrives on {topic}; its publisher is idle"

    def _resolved(self, role: str) -> str:
        name = getattr(self._settings, role)
        try:
            return self._node.resolve_topic_name(name)
        except (ValueError, RuntimeError) as error:
            raise InputError(
                f"{role} must name a topic, not {name!r}: {one_line(error)}"
            ) from error


def _type_of(input: str, role: str) -> Any:
    if foreign := _FOREIGN_TYPES.get((input, role)):
        return getattr(require(foreign[0], f"input {input}"), foreign[1])
    return _TYPES.get(role, PointCloud2)
