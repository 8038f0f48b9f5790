"""The completer: clusters in, whole objects out, on time."""

import gc
import hashlib
import logging
import math
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from numbers import Integral, Real
from os import PathLike
from pathlib import Path

import numpy as np
import safetensors.torch
import torch

from pointmac_ros.completion.backends import Input, TorchBackend, choose_backend
from pointmac_ros.completion.budget import Costs
from pointmac_ros.completion.cluster import Cluster
from pointmac_ros.completion.jobs import Job, stage_work
from pointmac_ros.completion.limits import MOST_STEPS, Limits
from pointmac_ros.completion.preprocess import sample_evenly, scan_of
from pointmac_ros.completion.result import Completion
from pointmac_ros.completion.scheduler import Scheduler
from pointmac_ros.completion.thread_pool import thread_count
from pointmac_ros.errors import InputError, interruptible
from pointmac_ros.geometry.arrays import unit
from pointmac_ros.geometry.free_space import CubeMap
from pointmac_ros.model.checkpoint import SHIPPED, load_checkpoint, require_unposed
from pointmac_ros.model.devices import choose_device
from pointmac_ros.model.network import Network

log = logging.getLogger(__name__)

_LARGEST_POOLED = 31 << 20  # bytes; glibc's limit is 32 MiB
_TRIAL_POINTS = 10_000  # enough to be thinned


class Completer:
    """Remembers no object: only how long its stages take. Call it from one thread at a time."""

    def __init__(
        self, network: Network, device: torch.device, limits: Limits, guarded: bool = True
    ) -> None:
        """Use `load`. Only the ablation's control turns off the guard against harmful steps."""
        self.network, self.device, self.limits = network, device, limits
        self.default_steps, self.costs, self._warm = network.config.steps, Costs(), False
        self.most_threads = math.inf
        """A further limit, for a completer that works beside another."""
        self._network_id = hashlib.sha256(safetensors.torch.save(network.state_dict())).hexdigest()
        with computing():
            self.backend = choose_backend(network, device, guarded, self.sample_inputs()[0][0])
        # Once it has freed a large block, glibc keeps freed memory of up to twice that size.
        # Otherwise every object's activations would go back to the system and be faulted in anew.
        np.empty(_LARGEST_POOLED, np.uint8)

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
        clusters = _sample_clusters(self.limits.max_size, 2 * self.limits.measured_points)
        clusters.append(Cluster(100 * clusters[0].points))
        with computing():
            self.backend.warm_up(self.sample_inputs())
            self.complete(clusters[::2], steps=0)
            if isinstance(self.backend, TorchBackend):  # now that the host's kernels are loaded
                trials = [c.replace(free_space=None) for c in _sample_clusters(1, _TRIAL_POINTS)]
                self.backend.record_geometry(self.limits, trials, self.sample_inputs())
            gc.collect()  # a full pass is due after so many imports, and must not fall in a frame
        self.costs = Costs()  # the first pass's times are those of compiling
        self.complete(clusters, steps=2)
        self._warm = True

    def complete(
        self, clusters: Iterable[Cluster], steps: int | None = None, budget_ms: float | None = None
    ) -> list[Completion]:
        """One result for each cluster, in order.

        Args:
            steps: The most adaptation steps to take. None: as many as pay; see `steps_for`.
            budget_ms: The time allowed. Objects get an unadapted answer first, by priority and
                then nearest first, and steps use what is left. With None exactly `steps` are
                taken, and a cluster's result depends on nothing but that cluster. The first call
                with a budget runs `warm_up` beforehand, unless you have.
        """
        clusters = _checked(clusters, 0 if steps is None else steps, budget_ms)
        if budget_ms is not None and not self._warm:
            self.warm_up()
        end = math.inf if budget_ms is None else time.monotonic() + budget_ms / 1000
        with computing():
            self.costs.begin_frame()
            jobs = [self._job(cluster, steps) for cluster in clusters]
            threads = self._threads(len(jobs)) if end > time.monotonic() else 1
            Scheduler(
                self.backend, self.costs, self._network_id, end, threads, self._on_device
            ).run(jobs)
        return [job.result for job in jobs]

    def steps_for(self, has_reference: bool) -> int:
        """The default. A network that can use a reference gains next to nothing without one."""
        return self.default_steps * (has_reference or not self.network.config.reads_reference)

    def seconds_for(self, objects: int, steps: int) -> float:
        """About how long so many objects of a usual size would take."""
        costs, on_device = self.costs, self._on_device
        work = stage_work(self.limits.measured_points, self.limits, on_device)
        turns = math.ceil(objects / self._threads(objects))
        host = sum(costs.of(stage, work[stage]) for stage in ("preprocess", "postprocess"))
        network = costs.of("forward", 1) + costs.of("output", 1) + costs.of("step", 1.1 * steps)
        network += costs.of("sample", on_device)
        passes = turns if self.backend.concurrent else self.backend.work(objects)
        return turns * host + passes * network

    def sample_inputs(self) -> list[Input]:
        """Scans on which backends can be compared."""
        samples = [sample_evenly(c, self.network.config.points) for c in _sample_clusters(1, 2048)]
        return [(scan_of(sample, sample.object_frame()), None) for sample in samples]

    @property
    def _on_device(self) -> bool:
        """Whether the device cleans, samples and postprocesses."""
        return self.backend.geometry is not None and self.backend.geometry.serves(self.limits)

    def _threads(self, objects: int) -> int:
        if self._on_device:  # what is left for the host holds the GIL
            return 1
        return max(int(min(thread_count(), objects, self.most_threads)), 1)

    def _job(self, cluster: Cluster, steps: int | None) -> Job:
        if cluster.state is not None and cluster.state.network_id != self._network_id:
            log.warning("a cluster's state comes from another checkpoint; adapting it afresh")
            cluster = cluster.replace(state=None)
        if steps is None:
            steps = self.steps_for(cluster.reference is not None)
        return Job(cluster, self.limits, self.network.config.points, steps, self._on_device)


def _sample_clusters(reach: float, count: int) -> list[Cluster]:
    """Half a ball and half a lens, which between them run every kernel."""
    ball = 0.25 * reach * unit(np.random.default_rng(0).normal(size=(2 * count, 3)))
    half, up, sensor = ball[ball[:, 0] > 0], [0, 0, 1], np.array([16.0 * reach, 0, 0])
    framed = Cluster(half, sensor, support_plane=[*up, 0.25 * reach])
    framed.free_space = CubeMap(half, sensor)
    framed.reference = np.c_[ball, unit(ball), np.full(len(ball), 0.005 * reach)]
    return [framed, Cluster(half[::4] * [1, 1, 0.5], sensor, up)]


@contextmanager
def computing() -> Iterator[None]:
    """With gradients, whatever the caller's mode, and without Python's collector.

    A frame makes no cycles, but its many short-lived objects would set off the collector, whose
    pass over all of torch takes longer than a frame.
    """
    enabled = gc.isenabled()
    gc.disable()
    try:
        with interruptible(), torch.inference_mode(False):
            yield
    finally:
        if enabled:
            gc.enable()


def _checked(clusters: Iterable[Cluster], steps: int, budget_ms: float | None) -> list[Cluster]:
    clusters = list(clusters) if isinstance(clusters, Iterable) else None
    if clusters is None or not all(isinstance(cluster, Cluster) for cluster in clusters):
        raise InputError("clusters must be a list of Cluster, as in complete([Cluster(points)])")
    if not isinstance(steps, Integral) or not 0 <= steps <= MOST_STEPS:
        raise InputError(f"steps must be a whole number from 0 to {MOST_STEPS}, not {steps!r}")
    if budget_ms is not None and not (isinstance(budget_ms, Real) and budget_ms >= 0):
        raise InputError(f"budget_ms must be None or a number from 0, not {budget_ms!r}")
    return clusters
