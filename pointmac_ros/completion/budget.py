"""The time budget: what each stage costs on this machine, and whether it still fits."""

import math
import threading
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal, get_args

Stage = Literal["admit", "answer", "step", "finish", "refuse", "close", "send"]
"""Clean and sample; encode and decode; adapt once; restore; pass through as measured. The last two
follow the completer's: update the tracks; build and publish the messages."""
STAGES: tuple[Stage, ...] = get_args(Stage)

_SMOOTHING = 0.15
_WORST_SURPRISE = 3.0  # times the estimate; one stall must not price a stage out
_CAUTION, _WARINESS = 1.05, 2.0  # times the typical cost, and times its usual deviation


class Costs:
    """Running estimates of each stage's seconds for a unit of effort."""

    def __init__(self) -> None:
        self.spent: dict[Stage, float] = defaultdict(float)
        """Seconds in the current frame, summed over threads."""
        self._typical: dict[Stage, float] = {}
        self._deviation: dict[Stage, float] = defaultdict(float)
        self._least: dict[Stage, float] = {}

    def of(self, stage: Stage, effort: float) -> float:
        """More than is typical, and the more so on a machine that is unsteady."""
        return effort * (
            _CAUTION * self._typical.get(stage, 0) + _WARINESS * self._deviation[stage]
        )

    def begin_frame(self) -> None:
        """Hope for better of the stages that did not run, or they might never be tried again."""
        for stage in self._least.keys() - self.spent.keys():
            self._approach(stage, self._least[stage])
        self.spent = defaultdict(float)

    @contextmanager
    def measuring(self, stage: Stage, effort: float) -> Iterator[None]:
        start = time.monotonic()
        yield
        self.record(stage, effort, time.monotonic() - start)

    def record(self, stage: Stage, effort: float, seconds: float) -> None:
        self.spent[stage] += seconds
        rate = seconds / effort
        self._least[stage] = min(rate, self._least.get(stage, rate))
        self._approach(stage, rate)

    def _approach(self, stage: Stage, rate: float) -> None:
        typical = self._typical.get(stage) or rate
        surprise = min(rate, _WORST_SURPRISE * typical) - typical
        self._typical[stage] = typical + _SMOOTHING * surprise
        self._deviation[stage] += _SMOOTHING * (abs(surprise) - self._deviation[stage])


class Ledger:
    """What one frame's threads are busy with and still owe, against its deadline."""

    def __init__(self, costs: Costs, end: float, threads: int) -> None:
        """`end` is a reading of `time.monotonic`, or infinite."""
        self.costs, self.end, self.threads = costs, end, threads
        self._owed = dict.fromkeys(STAGES, 0.0)
        self._busy_until: dict[int, float] = {}

    @property
    def unhurried(self) -> bool:
        return self.end == math.inf

    def allows(self, seconds: float, then: float, alone: float = 0.0) -> bool:
        """Whether a task fits, with all that is owed.

        `then` is the owed work that must wait for this task, and `alone` is work for which all
        threads must wait.
        """
        now = time.monotonic()
        busy = sum(max(until - now, 0) for until in self._busy_until.values())
        owed = sum(self.costs.of(stage, effort) for stage, effort in self._owed.items())
        # Work does not divide evenly: the last piece keeps one thread while the others idle.
        shared = (seconds + busy + owed + then * (self.threads - 1) / 2) / self.threads
        return now + alone + max(shared, seconds + then) < self.end

    def owe(self, stage: Stage, effort: float) -> None:
        self._owed[stage] += effort

    def settle(self, stage: Stage, effort: float) -> None:
        """The calling thread takes on something that was owed."""
        self.owe(stage, -effort)
        self.occupy(self.costs.of(stage, effort))

    def occupy(self, seconds: float) -> None:
        """The calling thread expects to be busy for so long."""
        self._busy_until[threading.get_ident()] = time.monotonic() + seconds
