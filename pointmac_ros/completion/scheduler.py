"""The order of a frame's work, on any backend.

Objects get a forward pass first, most urgent first, while the rest can still pass through as
measured. Steps then go round evenly, worst fit first, for as long as all can still be finished.
"""

import math
import time
from bisect import insort
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

from pointmac_ros.completion.backends import Backend, Batch, Output
from pointmac_ros.completion.budget import Costs, DeadlineBudget, Stage
from pointmac_ros.completion.cluster import AdaptationState
from pointmac_ros.completion.device_geometry import DeviceGeometry
from pointmac_ros.completion.jobs import Job
from pointmac_ros.completion.result import Status
from pointmac_ros.completion.thread_pool import Task, work_through
from pointmac_ros.model.devices import is_out_of_memory

_MOST_AWAKE = 32  # batches that keep their activations while they wait
_NETWORK_STAGES: tuple[Stage, ...] = ("sample", "forward", "step", "output")


@dataclass(eq=False)
class _Running:
    jobs: list[Job]
    batch: Batch
    steps: int = 0

    @property
    def is_done(self) -> bool:
        return self.steps == self.jobs[0].steps

    def rank(self) -> tuple[bool, int, float]:
        """Lower steps sooner."""
        return self.is_done, self.steps, -self.batch.misfit * self.jobs[0].frame.size


class Scheduler:
    """Tasks run side by side and only report back. `_next_task` runs alone, and keeps the books."""

    def __init__(
        self,
        backend: Backend,
        costs: Costs,
        network_id: str,
        end: float,
        threads: int,
        on_device: bool = False,
    ) -> None:
        """`on_device` is whether to use the backend's `geometry`, for as long as it has one."""
        self._on_device = on_device
        self._backend, self._costs, self._network_id = backend, costs, network_id
        serial = () if backend.concurrent else _NETWORK_STAGES
        self._budget = DeadlineBudget(costs, end, threads, serial)
        self._waiting: deque[Job] = deque()
        self._admitted = 0
        """Jobs with time reserved for a forward pass that has not begun."""
        self._unsampled: list[Job] = []
        self._sampled: deque[Job] = deque()
        self._ready: list[Job] = []
        self._open: list[_Running] = []
        self._outputs: deque[tuple[Job, Output, int]] = deque()
        self._reports: deque[Callable[[], None]] = deque()
        self._network_tasks = 0

    def run(self, jobs: Sequence[Job]) -> None:
        """Give every job its result."""
        self._waiting.extend(sorted(jobs, key=lambda job: job.rank))
        self._budget.reserve("pass", sum(job.work["pass"] for job in jobs))
        work_through(self._next_task, self._budget.threads)

    @property
    def _geometry(self) -> DeviceGeometry | None:
        return self._backend.geometry if self._on_device else None

    def _next_task(self) -> Task | None:
        budget, backend = self._budget, self._backend
        budget.idle()
        while self._reports:
            self._reports.popleft()()
        if self._outputs:
            return self._postprocess(*self._outputs.popleft())
        if self._sampled:
            return self._preprocess(self._sampled.popleft())
        may_run = backend.concurrent or not self._network_tasks
        gathered = not self._waiting or len(self._unsampled) >= backend.batch_size
        if may_run and self._unsampled and gathered:
            return self._sample()
        all_ready = not self._waiting and len(self._ready) == self._admitted
        if may_run and self._ready and (all_ready or len(self._ready) >= backend.batch_size):
            return self._forward()
        if may_run and self._open and self._open[-1].is_done:
            return self._finish(self._open.pop())
        # With no deadline, objects go through a few at a time, and memory stays small.
        unfinished = len(self._open) + len(self._ready) // backend.batch_size
        if self._waiting and (budget.end < math.inf or unfinished < budget.threads):
            return self._admit(self._waiting.popleft())
        if not (may_run and self._open):
            return None
        last = self._costs.of("postprocess", self._open[0].jobs[0].work["postprocess"])
        if budget.allows({"step": self._open[0].batch.step_work}, then=last):
            return self._step(self._open.pop(0))
        return self._finish(self._open.pop())

    def _admit(self, job: Job) -> Task:
        budget, work = self._budget, job.work
        budget.release("pass", work["pass"])
        network = self._backend.work(self._admitted + 1) - self._backend.work(self._admitted)
        needed: dict[Stage, float] = {"forward": network, "output": network}
        if self._on_device:
            needed["sample"] = network
        budget.reserve("postprocess", work["postprocess"])
        last = self._costs.of("postprocess", work["postprocess"])
        if job.refusal or not budget.allows(needed | {"preprocess": work["preprocess"]}, last):
            budget.release("postprocess", work["postprocess"])
            status = job.refusal or Status.OUT_OF_TIME
            return self._task("pass", work["pass"], partial(job.pass_through, status))
        self._count_admitted(+1)
        budget.reserve("preprocess", work["preprocess"])
        if not self._on_device:
            return self._preprocess(job)
        self._set_unsampled([*self._unsampled, job])
        return lambda: None

    def _sample(self) -> Task:
        size = self._backend.batch_size
        jobs = self._unsampled[:size]
        self._set_unsampled(self._unsampled[size:])

        def sample() -> Callable[[], None]:
            if geometry := self._geometry:
                Job.sample_together(jobs, geometry)
            return partial(self._sampled.extend, jobs)

        work = self._backend.work(len(jobs))
        return self._network_task("sample", work, jobs, sample)

    def _preprocess(self, job: Job) -> Task:
        budget, work = self._budget, job.work
        budget.release("preprocess", work["preprocess"])

        def report() -> None:
            if job.scan is not None:
                self._ready.append(job)
            else:
                self._count_admitted(-1)
                budget.release("postprocess", work["postprocess"])

        return self._task("preprocess", work["preprocess"], job.preprocess, report)

    def _forward(self) -> Task:
        alike = [job for job in self._ready if job.steps == self._ready[0].steps]
        jobs = alike[: self._backend.batch_size]
        self._ready = [job for job in self._ready if job not in jobs]
        self._count_admitted(-len(jobs))
        self._budget.reserve("output", work := self._backend.work(len(jobs)))

        def forward() -> Callable[[], None]:
            batch = self._backend.start([(job.scan or (), job.offsets) for job in jobs])
            return partial(self._shelve, _Running(jobs, batch))

        return self._network_task("forward", work, jobs, forward)

    def _step(self, running: _Running) -> Task:
        def step() -> Callable[[], None]:
            running.batch.step()
            running.steps += 1
            return partial(self._shelve, running)

        return self._network_task("step", running.batch.step_work, running.jobs, step)

    def _finish(self, running: _Running) -> Task:
        def finish() -> Callable[[], None]:
            outputs = running.batch.outputs()
            if geometry := self._geometry:
                Job.join_together(running.jobs, [output[0] for output in outputs], geometry)
            pairs = zip(running.jobs, outputs, strict=True)
            return partial(self._outputs.extend, [(*pair, running.steps) for pair in pairs])

        self._budget.release("output", work := self._backend.work(len(running.jobs)))
        return self._network_task("output", work, running.jobs, finish)

    def _postprocess(self, job: Job, output: Output, steps: int) -> Task:
        self._budget.release("postprocess", work := job.work["postprocess"])
        state = AdaptationState(output[1].copy(), self._network_id)
        return self._task("postprocess", work, partial(job.postprocess, output[0], steps, state))

    def _shelve(self, running: _Running) -> None:
        if len(self._open) >= _MOST_AWAKE:
            running.batch.rest()
        insort(self._open, running, key=_Running.rank)

    def _count_admitted(self, change: int) -> None:
        before, self._admitted = self._admitted, self._admitted + change
        for stage in ("forward", "output"):
            self._budget.reserve(
                stage, self._backend.work(self._admitted) - self._backend.work(before)
            )

    def _set_unsampled(self, jobs: list[Job]) -> None:
        work = self._backend.work
        self._budget.reserve("sample", work(len(jobs)) - work(len(self._unsampled)))
        self._unsampled = jobs

    def _task(self, stage: Stage, work: float, run: Task, report: Task | None = None) -> Task:
        self._budget.begin(stage, work)

        def task() -> None:
            start = time.monotonic()
            run()
            self._costs.record(stage, work, time.monotonic() - start)
            if report:
                self._reports.append(report)

        return task

    def _network_task(
        self, stage: Stage, work: float, jobs: list[Job], run: Callable[[], Task]
    ) -> Task:
        """`run` returns its report. If memory runs out, the jobs start again in smaller batches."""
        self._network_tasks += 1

        def attempt() -> None:
            try:
                self._reports.append(run())
            except RuntimeError as error:
                if not (is_out_of_memory(error) and self._backend.shrink(len(jobs))):
                    raise
                self._reports.append(partial(self._start_again, stage, jobs))

        def report() -> None:
            self._network_tasks -= 1

        return self._task(stage, work, attempt, report)

    def _start_again(self, stage: Stage, jobs: list[Job]) -> None:
        if stage == "sample":  # the backend has given up its geometry
            self._sampled.extend(jobs)
        else:
            self._count_admitted(len(jobs))
            self._ready[:0] = jobs
