"""Spinning the node until it is told to stop, or cannot go on."""

import threading
import time
import traceback
from collections.abc import Sequence

import rclpy
from rclpy.exceptions import ParameterException
from rclpy.executors import SingleThreadedExecutor
from rclpy.impl.implementation_singleton import rclpy_implementation
from rclpy.signals import SignalHandlerOptions

from pointmac_ros.errors import InputError, one_line
from pointmac_ros.ros.node import CompletionNode
from pointmac_ros.ros.watchdog import Watchdog

_FAREWELL = 0.2  # seconds for the last replies and messages to go out


def run_node(
    ros_arguments: Sequence[str], stop: threading.Event, watchdog: Watchdog | None = None
) -> bool:
    """Spin until `stop` is set. False if the node could not start or go on; it has logged why."""
    watchdog = watchdog or Watchdog()
    watchdog.stop = stop
    try:
        # rclpy's own handlers shut the context down under a spinning executor, and can hang.
        rclpy.init(args=list(ros_arguments), signal_handler_options=SignalHandlerOptions.NO)
    except RuntimeError as error:
        raise InputError(f"ROS did not start: {one_line(error)}") from error
    try:
        node = _create_node(watchdog)
        executor = SingleThreadedExecutor()
        executor.add_node(node)
        try:
            _serve(executor, node, watchdog)
        finally:
            node.release()
            executor.shutdown()
            node.destroy_node()
    finally:
        rclpy.shutdown()
    return stop.is_set()


def _create_node(watchdog: Watchdog) -> CompletionNode:
    try:
        return CompletionNode(watchdog)
    except ParameterException as error:  # one of ROS's own
        raise InputError(one_line(error)) from error


def _serve(executor: SingleThreadedExecutor, node: CompletionNode, watchdog: Watchdog) -> None:
    started = watchdog.should_go_on() and node.autostart()
    while started and watchdog.should_go_on():
        watchdog.spun(_spin_once(executor, node))
    node.retire()
    leave = time.monotonic() + _FAREWELL
    while started and time.monotonic() < leave:
        _spin_once(executor, node)


def _spin_once(executor: SingleThreadedExecutor, node: CompletionNode) -> str:
    """Returns what failed, if anything did. No one message or request may end the node."""
    try:
        executor.spin_once(timeout_sec=0.1)
    except Exception as error:
        cause = one_line(error)
        # rclpy raises when asked for a transition that the state lacks, as a manager that
        # expects an unconfigured node will ask of one that started itself.
        if isinstance(error, rclpy_implementation.RCLError) and "transition" in cause.lower():
            node.get_logger().warning(f"refused a lifecycle request: {cause}")
        else:
            node.health.error(f"a callback failed: {cause}", traceback.format_exc())
            return cause
    return ""
