"""A subscription that counts the messages which the middleware dropped, as far as it can tell."""

from collections.abc import Callable, Mapping
from contextlib import ExitStack
from functools import partial
from typing import Any

from rclpy import subscription
from rclpy.impl.implementation_singleton import rclpy_implementation
from rclpy.node import Node
from rclpy.qos import QoSProfile

_HAS_MESSAGE_INFO = hasattr(subscription.Subscription, "CallbackType")  # Humble has none


class CountingSubscription:
    """Lasts until `stack` closes.

    Gaps in the publisher's sequence numbers show every loss. Without numbers there is only the
    middleware's own event, which omits messages that were overwritten in the subscriber's queue.
    """

    def __init__(
        self,
        node: Node,
        kind: Any,
        topic: str,
        qos: QoSProfile,
        deliver: Callable[[Any], None],
        count_lost: Callable[[int], None],
        stack: ExitStack,
    ) -> None:
        self._node, self._deliver, self._count_lost = node, deliver, count_lost
        self._topic = node.resolve_topic_name(topic)
        self._last_number: int | None = None
        self._unnumbered = False
        callback: Any = self._on_message  # rclpy's annotations omit the form with `info`
        if not _HAS_MESSAGE_INFO:
            callback = partial(callback, info={})
        subscribe = partial(node.create_subscription, kind, topic, callback, qos)
        # Taken from here because its own module has another name on Humble.
        events = subscription.SubscriptionEventCallbacks(message_lost=self._on_lost)
        try:
            made = subscribe(event_callbacks=events)
        except rclpy_implementation.UnsupportedEventTypeError:
            made = subscribe()
        stack.callback(node.destroy_subscription, made)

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
