"""Run the ROS 2 node, as in: pointmac node --ros-args -r clusters:=/segmenter/points"""

import argparse
import signal
import threading

from pointmac_ros.ros.environment import require_ros


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--ros-args", nargs=argparse.REMAINDER, default=[], help="passed on to ROS")


def run(arguments: argparse.Namespace) -> int:
    # Before the slow imports, so that Ctrl-C is clean from the first moment.
    stop = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stop.set())
    require_ros()
    from pointmac_ros.ros.runner import run_node

    return 0 if run_node(["--ros-args", *arguments.ros_args], stop) else 1
