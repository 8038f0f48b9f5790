"""The completer: clusters in, whole objects out, on time."""

import hashlib
import logging
import math
from collections.abc import Iterable
from numbers import Integral, Real
from os import PathLike
from pathlib import Path

import numpy as np
import safetensors.torch
import torch

from pointmac_ros.completion.admission import Sighting
from pointmac_ros.completion.budget import Costs, Deadline
from pointmac_ros.completion.cluster import AdaptationState, Cluster
from pointmac_ros.completion.jobs import Job, JobBatch, admit
from pointmac_ros.completion.limits import MOST_STEPS, Limits
from pointmac_ros.completion.restoration import as_measured
from pointmac_ros.completion.result import Completion, Status
from pointmac_ros.errors import InputError
from pointmac_ros.geometry.arrays import lengths, unit
from pointmac_ros.model.checkpoint import SHIPPED, load_checkpoint, require_unposed
from pointmac_ros.model.devices import choose_device
from pointmac_ros.model.network import Network

_BATCH_SIZE = 16

log = logging.getLogger(__name__)


class Completer:
    """Remembers no object: only how long its stages take. Call it from one thread at a time."""

    def __init__(
        self, network: Network, device: torch.device, limits: Limits, guarded: bool = True
    ) -> None:
        """Use `load`. Only the ablation's control turns off the guard against harmful steps."""
        self.device, self.limits, self._guarded = device, limits, guarded
        self.default_steps = network.config.steps
        self._network_id = hashlib.sha256(safetensors.torch.save(network.state_dict())).hexdigest()
        self._network = network.to(device)
        self._costs, self._warm = Costs(), False

    @classmethod
    def load(
        cls,
        checkpoint: str | PathLike[str] | None = None,
        device: str | torch.device = "auto",
        limits: Limits | None = None,
    ) -> "Completer":
        """Load a checkpoint (None: the shipped weights) onto `auto`, `cpu`, `cuda` or `cuda:N`.

        Raises:
            InputError: The checkpoint cannot be used, or the device is not there.
        """
        chosen = choose_device(str(device))
        with torch.inference_mode(False):  # adaptation needs gradients, whatever the caller's mode
            path = SHIPPED if checkpoint is None else Path(checkpoint).expanduser()
            network = load_checkpoint(path)
            if network.config.preset == "pcn":
                raise InputError(f"{path} is the PCN baseline, with no normals or uncertainty")
            require_unposed(network, path)
            completer = cls(network, chosen, limits or Limits())
        log.info("device %s: completing on %s", device, chosen)
        return completer

    def warm_up(self) -> None:
        """Compile the kernels and learn what each stage costs, so that no frame is late."""
        rng = np.random.default_rng(0)
        reach, count = self.limits.max_size, 4 * self.limits.measured_points
        ball = 0.04 * reach * unit(rng.normal(size=(count, 3)))
        cluster = Cluster(ball[ball[:, 0] > 0], sensor_origin=[reach, 0, 0], up=[0, 0, 1])
        too_large = Cluster(100 * cluster.points)
        for _ in range(2):
            self._costs = Costs()  # the first pass's times are those of compiling
            self.complete([cluster, cluster, too_large], steps=2)
        self._warm = True

    def complete(
        self, clusters: Iterable[Cluster], steps: int | None = None, budget_ms: float | None = None
    ) -> list[Completion]:
        """One result for each cluster, in order.

        Args:
            steps: The most adaptation steps to take. None: the checkpoint's default.
            budget_ms: The time allowed. Objects get an unadapted answer first, by priority and
                then nearest first, and steps use what is left. With None exactly `steps` are
                taken, and a cluster's result depends on nothing but that cluster. The first call
                with a budget runs `warm_up` beforehand, unless you have.
        """
        clusters, steps = _checked(
            clusters, self.default_steps if steps is None else steps, budget_ms
        )
        if budget_ms is not None and not self._warm:
            self.warm_up()
        deadline = Deadline(budget_ms)
        with torch.inference_mode(False), torch.no_grad():
            jobs, results = self._admit(clusters, deadline)
            batches = self._encode(list(jobs.values()))
            self._adapt(batches, steps, deadline)
            results.update(zip(jobs, self._finish(batches), strict=True))
        return [results[index] for index in range(len(clusters))]

    def _admit(
        self, clusters: list[Cluster], deadline: Deadline
    ) -> tuple[dict[int, Job], dict[int, Completion]]:
        """By index: jobs for the clusters that there is time for, and answers for the rest."""
        costs, count = self._costs, self._network.config.points
        sightings = [Sighting.of(cluster) for cluster in clusters]
        urgency = [
            (-(c.priority or 0), _range(s)) for c, s in zip(clusters, sightings, strict=True)
        ]
        jobs: dict[int, Job] = {}
        refused: dict[int, Completion] = {}
        for served, index in enumerate(sorted(range(len(clusters)), key=urgency.__getitem__), 1):
            finite, state = sightings[index], self._own(clusters[index].state)
            # Every job so far must still be finished, and everyone behind at least passed through.
            owed = (len(jobs) + 1) * (costs["encode"] + costs["finish"])
            owed += (len(clusters) - served) * costs["refuse"]
            outcome: Job | Status = Status.OUT_OF_TIME
            if len(finite.points) < self.limits.min_points:
                outcome = Status.TOO_FEW_POINTS
            elif deadline.allows(costs["admit"] + owed):
                with costs.measuring("admit", 1):
                    outcome = admit(finite, state, self.limits, count)
            if isinstance(outcome, Job):
                jobs[index] = outcome
            else:
                with costs.measuring("refuse", 1):
                    refused[index] = as_measured(finite, outcome, 0, state)
        if not jobs:
            costs.relax("admit", "encode", "finish")
        if not refused:
            costs.relax("refuse")
        return jobs, refused

    def _encode(self, jobs: list[Job]) -> list[JobBatch]:
        batches = []
        for start in range(0, len(jobs), _BATCH_SIZE):
            members = jobs[start : start + _BATCH_SIZE]
            with self._costs.measuring("encode", len(members)):
                batches.append(JobBatch(members, self._network, self.device))
        return batches

    def _adapt(self, batches: list[JobBatch], steps: int, deadline: Deadline) -> None:
        costs = self._costs
        reserve = costs["finish"] * sum(map(len, batches))
        for step in range(steps):
            for batch in batches:
                # The first step also encodes the noisy copies, and commits to checking the result.
                cost = costs["step"] + (2 * costs["encode"] if step == 0 else 0)
                if not deadline.allows(cost * len(batch) + reserve):
                    if step == 0:
                        costs.relax("step")
                    return
                with costs.measuring("step", len(batch)):
                    batch.step()

    def _finish(self, batches: list[JobBatch]) -> list[Completion]:
        results = []
        for batch in batches:
            with self._costs.measuring("finish", len(batch)):
                results += batch.finish(self.limits, self._network_id, self._guarded)
        return results

    def _own(self, state: AdaptationState | None) -> AdaptationState | None:
        if state is None or state.network_id == self._network_id:
            return state
        log.warning("a cluster's state comes from another checkpoint; adapting it afresh")
        return None


def _range(sighting: Sighting) -> float:
    """Roughly how far an object is from its sensor."""
    if sighting.origins is None or not len(sighting.points):
        return math.inf
    stride = len(sighting.points) // 32 + 1
    return float(np.median(lengths(sighting.points[::stride] - sighting.origins[::stride])))


def _checked(
    clusters: Iterable[Cluster], steps: int, budget_ms: float | None
) -> tuple[list[Cluster], int]:
    clusters = list(clusters) if isinstance(clusters, Iterable) else None
    if clusters is None or not all(isinstance(cluster, Cluster) for cluster in clusters):
        raise InputError("clusters must be a list of Cluster, as in complete([Cluster(points)])")
    if not isinstance(steps, Integral) or not 0 <= steps <= MOST_STEPS:
        raise InputError(f"steps must be a whole number from 0 to {MOST_STEPS}, not {steps!r}")
    if budget_ms is not None and not (isinstance(budget_ms, Real) and budget_ms >= 0):
        raise InputError(f"budget_ms must be None or a number from 0, not {budget_ms!r}")
    return clusters, steps
