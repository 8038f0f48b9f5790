"""Run the ROS 2 node, as in: pointmac node --ros-args -r clusters:=/segmenter/points"""

import argparse
import signal
import threading

from pointmac_ros.ros.environment import require_ros

_LONGEST_STOP = 30  # seconds, after which SIGALRM ends a process that could not end itself


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--ros-args", nargs=argparse.REMAINDER, default=[], help="passed on to ROS")


def run(arguments: argparse.Namespace) -> int:
    # Before the slow imports, so that Ctrl-C is clean from the first moment.
    stop = _stop_on_signals()
    require_ros()
    from pointmac_ros.ros.runner import run_node

    return run_node(["--ros-args", *arguments.ros_args], stop)


def _stop_on_signals() -> threading.Event:
    stop, first = threading.Event(), threading.Lock()

    def handle(*_: object) -> None:
        if first.acquire(blocking=False):  # a second signal within `set` would deadlock
            signal.alarm(_LONGEST_STOP)
            stop.set()

    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, handle)
    return stop
