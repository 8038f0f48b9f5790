"""Timers that go on while simulated time stands still."""

from collections.abc import Callable
from contextlib import ExitStack

from rclpy.clock import Clock, ClockType
from rclpy.node import Node


def repeating(
    node: Node, seconds: float, callback: Callable[[], None], stack: ExitStack | None = None
) -> None:
    """Until `stack` closes, or else for the node's whole life."""
    timer = node.create_timer(seconds, callback, clock=Clock(clock_type=ClockType.STEADY_TIME))
    if stack is not None:
        stack.callback(node.destroy_timer, timer)
