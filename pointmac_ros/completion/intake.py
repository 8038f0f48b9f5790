"""Which of a frame's jobs there is time for: the most urgent, while the rest can still pass."""

from collections import deque
from collections.abc import Callable, Sequence
from functools import partial

from pointmac_ros.completion.budget import Ledger
from pointmac_ros.completion.crew import Task
from pointmac_ros.completion.jobs import Job
from pointmac_ros.completion.result import Status


class Intake:
    def __init__(self, jobs: Sequence[Job], ledger: Ledger) -> None:
        self._waiting, self._ledger = deque(sorted(jobs, key=lambda job: job.urgency)), ledger
        self.taken = 0
        ledger.owe("refuse", sum(job.efforts["refuse"] for job in jobs))

    def __bool__(self) -> bool:
        return bool(self._waiting)

    def next_task(self, start: Callable[[Job], None], seconds: float, alone: float = 0.0) -> Task:
        """Admit and start the next job, whose finish is then owed, or else refuse it.

        `start` takes so many `seconds`, and `alone` is as for `Ledger.allows`.
        """
        job, ledger = self._waiting.popleft(), self._ledger
        seconds += job.cost("admit")
        ledger.owe("refuse", -job.efforts["refuse"])
        ledger.owe("finish", job.efforts["finish"])
        if job.objection is None and ledger.allows(seconds, job.cost("finish"), alone):
            self.taken += 1
            ledger.occupy(seconds)
            return partial(self._admit, job, start)
        ledger.owe("finish", -job.efforts["finish"])
        ledger.occupy(job.cost("refuse"))
        return partial(job.refuse, job.objection or Status.OUT_OF_TIME)

    def _admit(self, job: Job, start: Callable[[Job], None]) -> None:
        if job.admit():
            start(job)
        else:
            self._ledger.owe("finish", -job.efforts["finish"])
