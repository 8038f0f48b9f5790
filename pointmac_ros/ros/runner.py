"""Running the node as a process: start, spin, and end with a status that says why."""

import faulthandler
import os
import signal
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
from pointmac_ros.ros.exits import Exit
from pointmac_ros.ros.node import CompletionNode
from pointmac_ros.ros.watchdog import Watchdog

_FAREWELL = 0.2  # seconds for the last replies and messages to go out


def run_node(ros_arguments: Sequence[str], stop: threading.Event) -> Exit:
    """Spin until `stop` is set, or the node cannot go on; it has then logged why."""
    try:
        # rclpy's own handlers shut the context down under a spinning executor, and can hang.
        rclpy.init(args=list(ros_arguments), signal_handler_options=SignalHandlerOptions.NO)
    except RuntimeError as error:
        raise InputError(f"ROS did not start: {one_line(error)}") from error
    # The alarm needs no Python: it prints every thread's stack, and then kills the process.
    faulthandler.register(signal.SIGALRM, chain=True)
    watchdog = Watchdog(stop, backstop=signal.alarm)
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
    status = Exit.STOPPED if stop.is_set() else Exit.FAULT if watchdog.fault else Exit.REFUSED
    if watchdog.is_working:
        os._exit(status)  # Python would wait for the worker's thread
    return status


def _create_node(watchdog: Watchdog) -> CompletionNode:
    try:
        return CompletionNode(watchdog)
    except ParameterException as error:  # one of ROS's own
        raise InputError(one_line(error)) from error


def _serve(executor: SingleThreadedExecutor, node: CompletionNode, watchdog: Watchdog) -> None:
    started = watchdog.should_go_on() and node.autostart()
    while started and watchdog.should_go_on():
        _spin_once(executor, node, watchdog)
    node.retire()
    leave = time.monotonic() + _FAREWELL
    while started and time.monotonic() < leave:
        _spin_once(executor, node, watchdog)


def _spin_once(executor: SingleThreadedExecutor, node: CompletionNode, watchdog: Watchdog) -> None:
    try:
        executor.spin_once(timeout_sec=0.1)
    except Exception as error:
        from_ros = isinstance(error, rclpy_implementation.RCLError)
        # rclpy raises when asked for a transition that the state lacks, as a manager that
        # expects an unconfigured node will ask of one that started itself.
        if from_ros and "transition" in str(error).lower():
            node.get_logger().warning(f"refused a lifecycle request: {one_line(error)}")
        else:
            watchdog.condemn(f"a callback failed: {one_line(error)}", traceback.format_exc())
