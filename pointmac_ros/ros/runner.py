"""Running the node as a process: start, spin, and stop cleanly."""

import threading
from collections.abc import Sequence

import rclpy
from rclpy.exceptions import ParameterException
from rclpy.executors import SingleThreadedExecutor
from rclpy.impl.implementation_singleton import rclpy_implementation
from rclpy.signals import SignalHandlerOptions

from pointmac_ros.errors import InputError, one_line
from pointmac_ros.ros.node import CompletionNode


def run_node(ros_arguments: Sequence[str], stop: threading.Event) -> bool:
    """Spin until `stop` is set. False if the node could not start; it has then logged why."""
    try:
        # rclpy's own handlers shut the context down under a spinning executor, and can hang.
        rclpy.init(args=list(ros_arguments), signal_handler_options=SignalHandlerOptions.NO)
    except RuntimeError as error:
        raise InputError(f"ROS did not start: {one_line(error)}") from error
    try:
        node = _create_node()
        executor = SingleThreadedExecutor()
        executor.add_node(node)
        try:
            started = stop.is_set() or node.autostart()
            while started and not stop.is_set():
                _spin_once(executor, node)
            return started
        finally:
            node.release()
            executor.shutdown()
            node.destroy_node()
    finally:
        rclpy.shutdown()


def _create_node() -> CompletionNode:
    try:
        return CompletionNode()
    except ParameterException as error:  # one of ROS's own
        raise InputError(one_line(error)) from error


def _spin_once(executor: SingleThreadedExecutor, node: CompletionNode) -> None:
    try:
        executor.spin_once(timeout_sec=0.1)
    except rclpy_implementation.RCLError as error:
        # rclpy raises when asked for a transition that the state lacks, as a manager that
        # expects an unconfigured node will ask of one that started itself.
        if "transition" not in str(error).lower():
            raise
        node.get_logger().warning(f"refused a lifecycle request: {one_line(error)}")
