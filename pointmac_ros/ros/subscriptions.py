"""The chosen input's subscriptions: messages in, whole frames out, and why none comes."""

import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from functools import partial
from typing import Any

from rclpy import subscription
from rclpy.impl.implementation_singleton import rclpy_implementation
from rclpy.node import Node
from rclpy.qos import QoSProfile, ReliabilityPolicy

from pointmac_ros.errors import InputError, one_line
from pointmac_ros.messages.assembly import FrameAssembler
from pointmac_ros.messages.inputs import type_name
from pointmac_ros.pipeline.frame import MOST_OBJECTS
from pointmac_ros.pipeline.settings import INPUTS, Settings
from pointmac_ros.ros.environment import message_class
from pointmac_ros.ros.health import Health
from pointmac_ros.ros.responder import Responder
from pointmac_ros.ros.worker import repeating

_HAS_MESSAGE_INFO = hasattr(subscription.Subscription, "CallbackType")  # Humble has none
_QUIET = 3.0  # seconds


class Subscriptions:
    """Raises `InputError` if a package that it needs is missing, or a topic's name is wrong."""

    def __init__(self, node: Node, settings: Settings, health: Health) -> None:
        self._node, self._settings, self._health = node, settings, health
        self.topics = {role: self._resolved(role) for role in INPUTS[settings.input]}
        self._types = {
            role: message_class(type_name(settings.input, role, topic), f"input {settings.input}")
            for role, topic in self.topics.items()
        }

    def listen(self, responder: Responder, stack: ExitStack) -> None:
        self._responder, self._sent_at = responder, time.monotonic()
        self._polled_at = self._sent_at
        self._heard_at: dict[str, float] = {}
        self._malformed: set[str] = set()
        self._subscriptions: list[Subscription] = []
        unpaired = partial(self._health.dropped, "unpaired")
        self._assembler = FrameAssembler(self._settings, responder.on_time_jump, unpaired)
        stack.callback(self._stop)
        bursts = self._settings.input == "cluster_clouds"
        depth = MOST_OBJECTS if bursts else 5 if len(self.topics) > 1 else 1
        for role, kind in self._types.items():
            name, deliver = getattr(self._settings, role), partial(self._on_message, role)
            made = Subscription(
                self._node, kind, name, depth, deliver, partial(self._health.count, "lost")
            )
            made.open(self._settings.reliability, stack)
            self._subscriptions.append(made)
        if bursts:
            repeating(self._node, 0.01, self._poll, stack)

    def match_publishers(self) -> None:
        """Take up the publishers' reliability, unless the user has chosen one."""
        if self._settings.reliability == "auto":
            for made in self._subscriptions:
                made.match_publishers()

    def explain_silence(self) -> str:
        """Empty while frames come."""
        now = time.monotonic()
        if now - self._sent_at < _QUIET:
            return ""
        for role in self.topics:
            needed = role != "camera_info" or self._assembler.info is None
            if needed and now - self._heard_at.get(role, -_QUIET) >= _QUIET:
                return self._explain_topic(role)
        if len(self.topics) == 1 or self._malformed:
            return "every message is malformed"
        first, second, *_ = self.topics.values()
        return (
            f"stamps never pair: {second} is {self._assembler.lag:.3f} s behind {first}, and "
            f"pairing_ms is {self._settings.pairing_ms:g}; are they on one clock?"
        )

    def _poll(self) -> None:
        """By the time of the last poll: after a stall, the rest of a burst may still be queued."""
        self._polled_at, previous = time.monotonic(), self._polled_at
        self._send(self._assembler.poll(previous))

    def _stop(self) -> None:
        self._assembler.give_up()
        del self._responder, self._assembler, self._subscriptions

    def _on_message(self, role: str, message: Any) -> None:
        self._heard_at[role] = now = time.monotonic()
        try:
            messages = self._assembler.add(role, message, now)
        except InputError as error:
            self._malformed.add(role)
            self._health.warn(f"dropped a frame: {error}")
            if role == self._assembler.roles[0]:  # any other leaves its frame unpaired
                self._responder.on_malformed(message.header, error)
        else:
            self._malformed.discard(role)
            self._send(messages)

    def _send(self, messages: Sequence[Any]) -> None:
        if messages:
            self._sent_at = time.monotonic()
            self._responder.on_frame(messages)

    def _explain_topic(self, role: str) -> str:
        topic, wanted = self.topics[role], self._types[role].__name__
        publishers = self._node.get_publishers_info_by_topic(topic)
        if not publishers:
            return f"nothing publishes {topic}"
        if not any(p.topic_type.endswith(f"/{wanted}") for p in publishers):
            return f"{topic} is a {publishers[0].topic_type}, and this input reads a {wanted}"
        reliable = [p.qos_profile.reliability != ReliabilityPolicy.BEST_EFFORT for p in publishers]
        if self._settings.reliability == "reliable" and not any(reliable):
            return f"incompatible QoS: {topic} is best effort, so set reliability to best_effort"
        if self._settings.reliability == "best_effort" or not all(reliable):
            return f"nothing arrives on {topic}; it is idle, or too large for best effort"
        return f"nothing arrives on {topic}; its publisher is idle"

    def _resolved(self, role: str) -> str:
        name = getattr(self._settings, role)
        try:
            return self._node.resolve_topic_name(name)
        except (ValueError, RuntimeError) as error:
            raise InputError(
                f"{role} must name a topic, not {name!r}: {one_line(error)}"
            ) from error


class Subscription:
    """One that can match its publishers' reliability, and counts what the middleware drops.

    Gaps in the publisher's sequence numbers show every loss. Without numbers there is only the
    middleware's own event, which omits messages that were overwritten in the subscriber's queue.
    """

    def __init__(
        self,
        node: Node,
        kind: Any,
        name: str,
        depth: int,
        deliver: Callable[[Any], None],
        count_lost: Callable[[int], None],
    ) -> None:
        self._node, self._kind, self._name, self._depth = node, kind, name, depth
        self._topic, self._deliver, self._count_lost = (
            node.resolve_topic_name(name),
            deliver,
            count_lost,
        )
        self._last_number: int | None = None
        self._unnumbered = False

    def open(self, reliability: str, stack: ExitStack) -> None:
        """Until `stack` closes. auto starts reliable, so a reliable publisher loses nothing."""
        self._subscribe(reliable=reliability != "best_effort")
        stack.callback(lambda: self._node.destroy_subscription(self._made))

    def match_publishers(self) -> None:
        offers = [
            p.qos_profile.reliability for p in self._node.get_publishers_info_by_topic(self._topic)
        ]
        if (reliable := ReliabilityPolicy.BEST_EFFORT not in offers) != self._reliable:
            self._node.destroy_subscription(self._made)
            self._subscribe(reliable)

    def _subscribe(self, reliable: bool) -> None:
        self._reliable, self._last_number = reliable, None
        policy = ReliabilityPolicy.RELIABLE if reliable else ReliabilityPolicy.BEST_EFFORT
        callback: Any = self._on_message  # rclpy's annotations omit the form with `info`
        if not _HAS_MESSAGE_INFO:
            callback = partial(callback, info={})
        qos = QoSProfile(depth=self._depth, reliability=policy)
        subscribe = partial(self._node.create_subscription, self._kind, self._name, callback, qos)
        # Taken from here because its own module has another name on Humble. rclpy's default
        # warning about QoS is left out: `explain_silence` gives it, and only if it lasts.
        events = partial(subscription.SubscriptionEventCallbacks, use_default_callbacks=False)
        try:
            self._made = subscribe(event_callbacks=events(message_lost=self._on_lost))
        except rclpy_implementation.UnsupportedEventTypeError:
            self._made = subscribe(event_callbacks=events())

    def _on_message(self, message: Any, info: Mapping[str, Any]) -> None:
        number, last = info.get("publication_sequence_number"), self._last_number
        self._unnumbered = number is None
        if number is None or self._node.count_publishers(self._topic) > 1:
            number = None  # rclpy does not say whose number it is
        elif last is not None:
            restarted = number <= last
            self._count_lost(number - 1 - (0 if restarted else last))
        self._last_number = number
        self._deliver(message)

    def _on_lost(self, event: Any) -> None:
        if self._unnumbered:
            self._count_lost(event.total_count_change)
