"""Telling a fault that only a new process can cure from one that costs a frame."""

import math
import re
import sys
import threading
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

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


class _Job(NamedTuple):
    thread: int
    due: float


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
        self._job: _Job | None = None
        self._device_errors = self._failed_spins = 0

    @property
    def lateness(self) -> float:
        """Seconds by which the job in hand has overrun what it was allowed."""
        job = self._job
        return time.monotonic() - job.due if job else 0.0

    @property
    def is_working(self) -> bool:
        return self._job is not None

    @contextmanager
    def working(self) -> Iterator[None]:
        self._job = _Job(threading.get_ident(), time.monotonic())
        try:
            yield
        finally:
            self._job = None

    def allow(self, seconds: float) -> None:
        """The job in hand may take so much longer, before `hang_timeout` begins to run."""
        if job := self._job:
            self._job = job._replace(due=job.due + seconds)

    def failed(self, error: Exception) -> None:
        """Most CUDA errors spoil the process's context for good."""
        self._device_errors += bool(_DEVICE_ERROR.search(str(error)))
        if self._device_errors >= _MOST_DEVICE_ERRORS:
            self._condemn(f"a CUDA error persists: {one_line(error)}")

    def device_worked(self) -> None:
        self._device_errors = 0

    def spun(self, failure: str) -> None:
        self._failed_spins = self._failed_spins + 1 if failure else 0
        if self._failed_spins >= _MOST_FAILED_SPINS:
            self._condemn(f"every callback fails: {failure}")

    def should_go_on(self) -> bool:
        now, job, timeout = time.monotonic(), self._job, self.hang_timeout()
        if job and 0 < timeout < now - job.due and not self.fault:
            stack = traceback.format_stack(sys._current_frames().get(job.thread))
            late = f"the worker hung: it is over {timeout:g} s late (hang_timeout)"
            self._condemn(late, "".join(stack))
        if self.stop.is_set():  # whoever set it has set a backstop of their own
            self._stopped_at = min(self._stopped_at, now)
            return False
        allowed = max(job.due - now, 0) if job else 0
        self._backstop(math.ceil(allowed + timeout + _BACKSTOP_SECONDS) if timeout else 0)
        return not self.fault

    def should_wait(self) -> bool:
        """For the worker. A stop gives the frame in hand a little time."""
        self.should_go_on()
        return not self.fault and time.monotonic() - self._stopped_at < _STOP_SECONDS

    def _condemn(self, fault: str, details: str = "") -> None:
        """The first fault counts."""
        if not self.fault:
            self.details, self.fault = details, fault


def seconds_for(frame: Frame, settings: Settings, steps: int) -> float:
    """The longest that completing it could fairly take."""
    objects = min(len(frame.points) // settings.min_points, MOST_OBJECTS)
    return settings.budget_ms / 1000 or _PASS_SECONDS * objects * (1 + steps)
