"""The CPU's schedule: each core takes one stage of one object at a time.

Every object gets an unadapted answer first. Steps then go round evenly, worst fit first, for as
long as all the objects can still be finished.
"""

from bisect import insort
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from pointmac_ros.completion.budget import Ledger
from pointmac_ros.completion.crew import Task, work_through
from pointmac_ros.completion.intake import Intake
from pointmac_ros.completion.jobs import Job
from pointmac_ros.model.fused.adaptation import FusedAdaptation, FusedNetwork
from pointmac_ros.model.fused.encoder import Scan
from pointmac_ros.model.network import GuidedPointMAC

_MOST_AWAKE = 32  # objects that keep their activations while they wait
_ENCODING, _DECODING = 0.3, 0.4  # in steps


class CoreEngine:
    def __init__(self, network: GuidedPointMAC, guarded: bool) -> None:
        self._network, self._guarded = FusedNetwork(network), guarded

    def warm_up(self, jobs: Sequence[Job]) -> None:
        """It needs nothing but to be run."""

    def run(self, jobs: Sequence[Job], steps: int, ledger: Ledger) -> None:
        schedule = _Schedule(self._network, self._guarded, Intake(jobs, ledger), steps, ledger)
        work_through(schedule.next_task, ledger.threads)


@dataclass
class _Started:
    job: Job
    adaptation: FusedAdaptation
    steps: int = 0
    awake: bool = True

    def rank(self) -> tuple[int, float]:
        """Lower steps sooner."""
        return self.steps, -self.adaptation.misfit * self.job.frame.size

    @property
    def effort(self) -> float:
        """Of its next step. The first also encodes the noisy scan."""
        return 1 + _ENCODING * (self.steps == 0) + _DECODING * (not self.awake)


class _Schedule:
    """Tasks run at once, and so only report back. `next_task` runs alone, and keeps the books."""

    def __init__(
        self, network: FusedNetwork, guarded: bool, intake: Intake, steps: int, ledger: Ledger
    ) -> None:
        self._network, self._guarded, self._steps = network, guarded, steps
        self._intake, self._ledger, self._costs = intake, ledger, ledger.costs
        self._returned: deque[_Started] = deque()
        self._open: list[_Started] = []
        self._awake = 0

    def next_task(self) -> Task | None:
        ledger = self._ledger
        ledger.occupy(0)
        while self._returned:
            started = self._returned.popleft()
            if started.steps == self._steps:
                return self._finishing(started)
            self._shelve(started)
        # With no deadline, objects go through a few at a time, and memory stays small.
        if self._intake and not (ledger.unhurried and len(self._open) >= ledger.threads):
            return self._intake.next_task(self._start, self._costs.of("answer", 1))
        if not self._open:
            return None
        seconds = self._costs.of("step", self._open[0].effort)
        if not ledger.allows(seconds, self._open[0].job.cost("finish")):
            return self._finishing(self._unshelve(-1))
        ledger.occupy(seconds)
        return partial(self._step, self._unshelve(0))

    def _shelve(self, started: _Started) -> None:
        started.awake = self._awake < _MOST_AWAKE
        self._awake += started.awake
        if not started.awake:
            started.adaptation.rest()
        insort(self._open, started, key=_Started.rank)

    def _unshelve(self, place: int) -> _Started:
        self._awake -= self._open[place].awake
        return self._open.pop(place)

    def _finishing(self, started: _Started) -> Task:
        job = started.job
        self._ledger.settle("finish", job.efforts["finish"])
        return lambda: job.finish(*started.adaptation.answer(self._guarded), started.steps)

    def _start(self, job: Job) -> None:
        offsets = job.offsets
        with self._costs.measuring("answer", 1 if offsets is None else 1.5):
            adaptation = FusedAdaptation(self._network, Scan.of(*job.scan), offsets)
        self._returned.append(_Started(job, adaptation))

    def _step(self, started: _Started) -> None:
        with self._costs.measuring("step", started.effort):
            started.adaptation.step()
        started.steps += 1
        self._returned.append(started)
