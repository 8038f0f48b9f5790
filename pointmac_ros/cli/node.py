"""Run the ROS 2 node, as in: pointmac node --ros-args -r clusters:=/segmenter/points"""

import argparse
import faulthandler
import os
import signal
import threading

from pointmac_ros.ros.environment import require_ros
from pointmac_ros.ros.exits import Exit

_LONGEST_STOP = 30  # seconds, after which SIGALRM ends a process that could not end itself


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--ros-args", nargs=argparse.REMAINDER, default=[], help="passed on to ROS")


def run(arguments: argparse.Namespace) -> int:
    # Before the slow imports, so that Ctrl-C is clean from the first moment.
    stop = _stop_on_signals()
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # NumPy's threads would exceed `threads`
    require_ros()
    from pointmac_ros.ros.runner import run_node
    from pointmac_ros.ros.watchdog import Watchdog

    watchdog = Watchdog(backstop=signal.alarm)
    stopped = run_node(["--ros-args", *arguments.ros_args], stop, watchdog)
    status = Exit.STOPPED if stopped else Exit.FAULT if watchdog.fault else Exit.REFUSED
    if watchdog.is_working:
        os._exit(status)  # Python would wait for the worker's thread
    return status


def _stop_on_signals() -> threading.Event:
    stop, first = threading.Event(), threading.Lock()

    def handle(*_: object) -> None:
        if first.acquire(blocking=False):  # a second signal within `set` would deadlock
            signal.alarm(_LONGEST_STOP)
            stop.set()

    # The alarm needs no Python: it prints every thread's stack, and then kills the process.
    faulthandler.register(signal.SIGALRM, chain=True)
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, handle)
    return stop
