"""A thread that always works on the newest item, so that a slow frame never builds a queue."""

import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Generic, TypeVar

Item = TypeVar("Item")


class NewestFirstWorker(Generic[Item]):
    """`work` must not raise."""

    def __init__(self, work: Callable[[Item], None]) -> None:
        self._work = work
        self._thread = ThreadPoolExecutor(1, thread_name_prefix="pointmac")
        self._lock = threading.Lock()
        self._waiting: Item | None = None
        self._last: Future[None] = self._thread.submit(lambda: None)

    @property
    def idle(self) -> bool:
        return self._last.done()

    def submit(self, function: Callable[[], None]) -> None:
        """Run a function on the thread, after whatever is there already."""
        self._last = self._thread.submit(function)

    def call(self, function: Callable[[], None]) -> None:
        """Run a function on the thread, wait for it, and raise what it raises."""
        self._thread.submit(function).result()

    def offer(self, item: Item) -> bool:
        """Returns at once, with whether the item displaced one that was still waiting."""
        displaced = self._swap(item) is not None
        if not displaced:
            self.submit(self._take)
        return displaced

    def drain(self) -> None:
        """Forget the waiting item, and wait for the one in hand."""
        self._swap(None)
        self.call(lambda: None)

    def close(self) -> None:
        self._swap(None)
        self._thread.shutdown()

    def _take(self) -> None:
        if (item := self._swap(None)) is not None:
            self._work(item)

    def _swap(self, item: Item | None) -> Item | None:
        with self._lock:
            previous, self._waiting = self._waiting, item
        return previous
