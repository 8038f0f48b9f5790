"""The node in a process of its own, where no robot on the network can hear it."""

import os
import signal
import subprocess
import sys
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager

import rclpy
from rclpy.node import Node
from rclpy.signals import SignalHandlerOptions


@contextmanager
def private_process(
    parameters: Mapping[str, str],
) -> Iterator[tuple[Node, subprocess.Popen[bytes]]]:
    """Parameters are given as YAML. Gives a node of our own in its namespace, and its process."""
    humble = os.environ.get("ROS_DISTRO") == "humble"
    os.environ.update(
        {"ROS_LOCALHOST_ONLY": "1"} if humble else {"ROS_AUTOMATIC_DISCOVERY_RANGE": "LOCALHOST"}
    )
    os.environ.pop("ROS_STATIC_PEERS", None)
    os.environ["ROS_DOMAIN_ID"] = str(70 + os.getpid() % 30)
    namespace = f"/pointmac_demo_{os.getpid()}"
    command = [sys.executable, "-m", "pointmac_ros", "node"]
    command += ["--ros-args", "-r", f"__ns:={namespace}"]
    for name, value in {**parameters, "reliability": "reliable"}.items():
        command += ["-p", f"{name}:={value}"]
    with ExitStack() as stack:
        process = subprocess.Popen(command)
        stack.callback(_stop, process)
        rclpy.init(args=[], signal_handler_options=SignalHandlerOptions.NO)
        stack.callback(rclpy.shutdown)
        node = Node("camera", namespace=namespace)
        stack.callback(node.destroy_node)
        yield node, process


def _stop(process: subprocess.Popen[bytes]) -> None:
    process.send_signal(signal.SIGINT)
    try:
        process.wait(15)
    except subprocess.TimeoutExpired:
        process.kill()
        process.wait()
