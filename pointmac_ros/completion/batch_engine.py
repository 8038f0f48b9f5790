"""The schedule for CUDA, and for presets with no fused twin: a frame's objects go as one batch.

The cores admit as many objects as there is time to answer, the device gives them all as many steps
as still fit, and the cores finish them.
"""

import time
from collections.abc import Sequence

import numpy as np
import torch

from pointmac_ros.completion.budget import Ledger
from pointmac_ros.completion.crew import Task, map_together, work_through
from pointmac_ros.completion.intake import Intake
from pointmac_ros.completion.jobs import Job
from pointmac_ros.geometry.arrays import Floats
from pointmac_ros.model.hot_path import pack
from pointmac_ros.model.network import Network
from pointmac_ros.model.runner import Runner


class BatchEngine:
    def __init__(self, network: Network, device: torch.device, guarded: bool) -> None:
        self._runner, self._offset_count = Runner(network, device, guarded), network.offset_count

    def warm_up(self, jobs: Sequence[Job]) -> None:
        self._runner.warm_up(np.array([self._row(job) for job in jobs if job.admit()]))

    def run(self, jobs: Sequence[Job], steps: int, ledger: Ledger) -> None:
        if not (admitted := self._admit(Intake(jobs, ledger), ledger)):
            return
        costs, effort = ledger.costs, self._runner.effort(len(admitted))
        answer, step, last = costs.of("answer", effort), costs.of("step", effort), admitted[-1]
        while steps and not ledger.allows(0, last.cost("finish"), alone=answer + steps * step):
            steps -= 1
        start = time.monotonic()
        coefficients, offsets, stepping = self._runner.run(list(map(self._row, admitted)), steps)
        # Whatever else the frame waited for, such as another process on the GPU, counts here.
        costs.record("answer", effort, time.monotonic() - start - stepping)
        if steps:
            costs.record("step", steps * effort, stepping)
        map_together(
            lambda n: admitted[n].finish(coefficients[n], offsets[n], steps), range(len(admitted))
        )

    def _admit(self, intake: Intake, ledger: Ledger) -> list[Job]:
        admitted: list[Job] = []

        def next_task() -> Task | None:
            ledger.occupy(0)
            answer = ledger.costs.of("answer", self._runner.effort(intake.taken + 1))
            return intake.next_task(admitted.append, 0, alone=answer) if intake else None

        work_through(next_task, ledger.threads)
        return admitted

    def _row(self, job: Job) -> Floats:
        return pack(job.scan, np.zeros(self._offset_count) if job.offsets is None else job.offsets)
