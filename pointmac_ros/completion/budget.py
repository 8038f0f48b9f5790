"""The time budget: what each stage costs on this machine, and whether it still fits."""

import threading
import time
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from typing import Literal

Stage = Literal[
    "sample",
    "preprocess",
    "forward",
    "step",
    "output",
    "postprocess",
    "pass",
    "recognise",
    "carve",
    "track",
    "publish",
]
"""`sample` is the part of a batch's preprocessing that a device takes over. `output` fetches a
batch's surfaces, with the device's part of postprocessing. `pass` answers an object as measured.
The last four follow the completer's own stages."""

_SMOOTHING = 0.15
_WORST_SURPRISE = 3.0  # times the estimate: the most that one measurement counts
_MARGIN, _DEVIATIONS = 1.05, 2.0  # times the typical cost, and times its usual deviation


class Costs:
    """Running estimates of each stage's seconds for a unit of work."""

    def __init__(self) -> None:
        self.spent: dict[Stage, float] = defaultdict(float)
        """Seconds in the current frame, summed over threads."""
        self._typical: dict[Stage, float] = {}
        self._deviation: dict[Stage, float] = defaultdict(float)
        self._least: dict[Stage, float] = {}

    def of(self, stage: Stage, work: float) -> float:
        """More than is typical, and the more so on a machine that is unsteady."""
        return work * (_MARGIN * self._typical.get(stage, 0) + _DEVIATIONS * self._deviation[stage])

    def begin_frame(self) -> None:
        """Lower the estimates of stages that did not run, so that one stall cannot bar them."""
        for stage in self._least.keys() - self.spent.keys():
            self._approach(stage, self._least[stage])
        self.spent = defaultdict(float)

    @contextmanager
    def measuring(self, stage: Stage, work: float) -> Iterator[None]:
        start = time.monotonic()
        yield
        self.record(stage, work, time.monotonic() - start)

    def record(self, stage: Stage, work: float, seconds: float) -> None:
        self.spent[stage] += seconds
        rate = seconds / work
        self._least[stage] = min(rate, self._least.get(stage, rate))
        self._approach(stage, rate)

    def _approach(self, stage: Stage, rate: float) -> None:
        typical = self._typical.get(stage) or rate
        surprise = min(rate, _WORST_SURPRISE * typical) - typical
        self._typical[stage] = typical + _SMOOTHING * surprise
        self._deviation[stage] += _SMOOTHING * (abs(surprise) - self._deviation[stage])


class DeadlineBudget:
    """The work that one frame's threads are doing and have reserved, against its deadline."""

    def __init__(self, costs: Costs, end: float, threads: int, serial: Collection[Stage]) -> None:
        """`end` is a reading of `time.monotonic`, or infinite. Threads cannot share `serial`
        stages, which run on a device or use all cores by themselves."""
        self.costs, self.end, self.threads, self._serial = costs, end, threads, serial
        self._reserved: dict[Stage, float] = defaultdict(float)
        self._busy_until: dict[int, float] = {}

    def allows(self, work: Mapping[Stage, float], then: float) -> bool:
        """Whether one more object's or batch's stages fit, beside all that is reserved.

        `then` is the seconds of reserved work that must wait for them.
        """
        now = time.monotonic()
        busy = sum(max(until - now, 0) for until in self._busy_until.values())
        (serial, shared), (own_serial, own) = self._seconds(self._reserved), self._seconds(work)
        # Work does not divide evenly: the last piece keeps one thread while the others idle.
        divided = (own + busy + shared + then * (self.threads - 1) / 2) / self.threads
        return now + serial + own_serial + max(divided, own + then) < self.end

    def reserve(self, stage: Stage, work: float) -> None:
        self._reserved[stage] += work

    def release(self, stage: Stage, work: float) -> None:
        self._reserved[stage] -= work

    def begin(self, stage: Stage, work: float) -> None:
        """The calling thread starts on this work."""
        share = self.threads if stage in self._serial else 1
        ends = time.monotonic() + share * self.costs.of(stage, work)
        self._busy_until[threading.get_ident()] = ends

    def idle(self) -> None:
        """The calling thread has finished its work."""
        self._busy_until.pop(threading.get_ident(), None)

    def _seconds(self, work: Mapping[Stage, float]) -> tuple[float, float]:
        """Of the serial stages, and of the others."""
        seconds = {stage: self.costs.of(stage, amount) for stage, amount in work.items()}
        serial = sum(seconds.get(stage, 0.0) for stage in self._serial)
        return serial, sum(seconds.values()) - serial
