"""Telling a fault that only a new process can cure from one that costs a frame."""

import math
import re
import sys
import threading
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from pointmac_ros.errors import one_line
from pointmac_ros.pipeline.frame import MOST_OBJECTS, Frame
from pointmac_ros.pipeline.settings import Settings

WARM_UP_SECONDS = 600.0  # a first start compiles the kernels
_PASS_SECONDS = 0.1  # for one object's forward pass or step: several times what a slow core takes
_STOP_SECONDS = 3.0  # launch sends its next signal after five
_BACKSTOP_SECONDS = 10.0  # so that the orderly exit comes first, wherever one is possible
_DEVICE_ERROR = re.compile(r"CUDA|(?i:cublas|cudnn|cusolver)")
_MOST_DEVICE_ERRORS = 3
_MOST_FAILED_SPINS = 100  # in a row, so that not even a timer has worked


class Watchdog:
    """The worker reports to it, and the executor's thread asks it, even while that waits.

    `backstop` must end the process in so many seconds (0: never) unless it is called again. That
    is for a hang that stops the asking too: one on the executor, or in code that holds the GIL.
    """

    def __init__(self, backstop: Callable[[int], object] = lambda seconds: None) -> None:
        self.stop = threading.Event()
        self.hang_timeout: Callable[[], float] = lambda: 0.0
        self.fault = ""
        """Why the process must end, once it must."""
        self.details = ""
        self._backstop, self._stopped_at = backstop, math.inf
        self._due: dict[int, float] = {}
        """For each thread that is working, when it should be done."""
        self._device_errors = self._failed_spins = 0

    def lateness(self, thread: int) -> float:
        """Seconds by which that thread's job has overrun what it was allowed."""
        now = time.monotonic()
        return now - self._due.get(thread, now)

    @property
    def is_working(self) -> bool:
        return bool(self._due)

    @contextmanager
    def working(self) -> Iterator[None]:
        self._due[threading.get_ident()] = time.monotonic()
        try:
            yield
        finally:
            del self._due[threading.get_ident()]

    def allow(self, seconds: float) -> None:
        """This thread's job may take so much longer, before `hang_timeout` begins to run."""
        self._due[threading.get_ident()] += seconds

    def failed(self, error: Exception) -> None:
        """Most CUDA errors spoil the process's context for good."""
        self._device_errors += bool(_DEVICE_ERROR.search(str(error)))
        if self._device_errors >= _MOST_DEVICE_ERRORS:
            self._set_fault(f"a CUDA error persists: {one_line(error)}")

    def device_worked(self) -> None:
        self._device_errors = 0

    def spun(self, failure: str) -> None:
        self._failed_spins = self._failed_spins + 1 if failure else 0
        if self._failed_spins >= _MOST_FAILED_SPINS:
            self._set_fault(f"every callback fails: {failure}")

    def should_go_on(self) -> bool:
        now, jobs, timeout = time.monotonic(), self._due.copy(), self.hang_timeout()
        for thread, due in jobs.items():
            if 0 < timeout < now - due and not self.fault:
                stack = traceback.format_stack(sys._current_frames().get(thread))
                late = f"the worker hung: it is over {timeout:g} s late (hang_timeout)"
                self._set_fault(late, "".join(stack))
        if self.stop.is_set():  # whoever set it has set a backstop of their own
            self._stopped_at = min(self._stopped_at, now)
            return False
        allowed = max([now, *jobs.values()]) - now
        self._backstop(math.ceil(allowed + timeout + _BACKSTOP_SECONDS) if timeout else 0)
        return not self.fault

    def should_wait(self) -> bool:
        """For the worker. A stop gives the frame in hand a little time."""
        self.should_go_on()
        return not self.fault and time.monotonic() - self._stopped_at < _STOP_SECONDS

    def _set_fault(self, fault: str, details: str = "") -> None:
        """The first fault counts."""
        if not self.fault:
            self.details, self.fault = details, fault


def seconds_for(frame: Frame, settings: Settings, steps: int) -> float:
    """The longest that completing it could fairly take."""
    objects = min(frame.size // settings.min_points, MOST_OBJECTS)
    return settings.budget_ms / 1000 or _PASS_SECONDS * objects * (1 + steps)
