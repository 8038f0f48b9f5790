"""Where the node's work runs: threads that the watchdog watches, and timers."""

import os
import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import ExitStack
from typing import Generic, TypeVar

from rclpy.clock import Clock, ClockType
from rclpy.node import Node

from pointmac_ros.ros.watchdog import Watchdog

Item = TypeVar("Item")


class AbandonedError(Exception):
    """The process is ending, and will not wait for the worker."""


class Worker:
    """One thread, until `stack` closes. On Linux, `niceness` applies to that thread alone."""

    def __init__(
        self,
        watchdog: Watchdog,
        on_error: Callable[[Exception], None],
        stack: ExitStack,
        niceness: int = 0,
    ) -> None:
        self._watchdog, self._on_error, self._lock = watchdog, on_error, threading.Lock()
        self._scheduled: set[Callable[[], None]] = set()
        self._closed = False
        self._thread = ThreadPoolExecutor(1, "pointmac", os.nice, (niceness,))
        self._ident = self._thread.submit(threading.get_ident).result()
        stack.callback(self._close)

    @property
    def lateness(self) -> float:
        return self._watchdog.lateness(self._ident)

    def schedule(self, function: Callable[[], None]) -> None:
        """Run a function after whatever is there already, unless it is waiting its turn."""

        def run() -> None:
            with self._lock:
                self._scheduled.remove(function)
            try:
                function()
            except Exception as error:
                self._on_error(error)

        with self._lock:
            if function not in self._scheduled and not self._closed:
                self._scheduled.add(function)
                self._submit(run)

    def call(self, function: Callable[[], Item]) -> Item:
        """Run a function on the thread, and wait for it. Raises its error, or `AbandonedError`."""
        future = self._submit(function)
        while not wait([future], timeout=0.1).done:
            if not self._watchdog.should_wait():
                future.cancel()
                raise AbandonedError
        return future.result()

    def _close(self) -> None:
        with self._lock:
            self._closed = True
        try:
            self.call(lambda: None)
        except AbandonedError:
            self._thread.shutdown(wait=False, cancel_futures=True)
        else:
            self._thread.shutdown()

    def _submit(self, function: Callable[[], Item]) -> Future[Item]:
        def watched() -> Item:
            with self._watchdog.working():
                return function()

        return self._thread.submit(watched)


class Newest(Generic[Item]):
    """Holds only the newest item, so that a slow frame never builds a queue."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._item: Item | None = None

    def swap(self, item: Item | None) -> Item | None:
        with self._lock:
            previous, self._item = self._item, item
        return previous


def repeating(
    node: Node, seconds: float, callback: Callable[[], None], stack: ExitStack | None = None
) -> None:
    """Until `stack` closes, or for ever. It goes on while simulated time stands still."""
    timer = node.create_timer(seconds, callback, clock=Clock(clock_type=ClockType.STEADY_TIME))
    if stack is not None:
        stack.callback(node.destroy_timer, timer)
