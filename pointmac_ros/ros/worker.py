"""A thread that always works on the newest item, so that a slow frame never builds a queue."""

import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import Generic, TypeVar

from pointmac_ros.ros.watchdog import Watchdog

Item = TypeVar("Item")
Result = TypeVar("Result")


class AbandonedError(Exception):
    """The process is ending, and will not wait for the worker."""


class NewestFirstWorker(Generic[Item]):
    """`work`, and what is scheduled, must not raise."""

    def __init__(self, work: Callable[[Item], None], watchdog: Watchdog) -> None:
        self._work, self._watchdog = work, watchdog
        self._thread = ThreadPoolExecutor(1, thread_name_prefix="pointmac")
        self._lock = threading.Lock()
        self._waiting: Item | None = None
        self._scheduled: set[Callable[[], None]] = set()

    def schedule(self, function: Callable[[], None]) -> None:
        """Run a function after whatever is there already, unless it is waiting its turn."""

        def run() -> None:
            with self._lock:
                self._scheduled.remove(function)
            function()

        with self._lock:
            if function not in self._scheduled:
                self._scheduled.add(function)
                self._submit(run)

    def call(self, function: Callable[[], Result]) -> Result:
        """Run a function on the thread, and wait for it. Raises its error, or `AbandonedError`."""
        future = self._submit(function)
        while not wait([future], timeout=0.1).done:
            if not self._watchdog.should_wait():
                future.cancel()
                raise AbandonedError
        return future.result()

    def offer(self, item: Item) -> bool:
        """Returns at once, with whether the item displaced one that was still waiting."""
        displaced = self._swap(item) is not None
        self.schedule(self._take)
        return displaced

    def withdraw(self) -> bool:
        """Forget the waiting item. False if there was none."""
        return self._swap(None) is not None

    def close(self) -> None:
        try:
            self.call(lambda: None)
        except AbandonedError:
            self._thread.shutdown(wait=False, cancel_futures=True)
        else:
            self._thread.shutdown()

    def _submit(self, function: Callable[[], Result]) -> Future[Result]:
        def watched() -> Result:
            with self._watchdog.working():
                return function()

        return self._thread.submit(watched)

    def _take(self) -> None:
        if (item := self._swap(None)) is not None:
            self._work(item)

    def _swap(self, item: Item | None) -> Item | None:
        with self._lock:
            previous, self._waiting = self._waiting, item
        return previous
