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

import safetensors.torch
import torch

from pointmac_ros.completion.batch_engine import BatchEngine
from pointmac_ros.completion.budget import Costs, Ledger
from pointmac_ros.completion.cluster import Cluster
from pointmac_ros.completion.core_engine import CoreEngine
from pointmac_ros.completion.crew import crew_size
from pointmac_ros.completion.jobs import Job, Terms
from pointmac_ros.completion.limits import MOST_STEPS, Limits
from pointmac_ros.completion.rehearsal import keep_freed_memory, rehearsal
from pointmac_ros.completion.result import Completion
from pointmac_ros.errors import InputError
from pointmac_ros.model.checkpoint import SHIPPED, load_checkpoint, require_unposed
from pointmac_ros.model.devices import choose_device
from pointmac_ros.model.network import GuidedPointMAC, Network

log = logging.getLogger(__name__)


class Completer:
    """Remembers no object: only how long its stages take. Call it from one thread at a time."""

    def __init__(
        self, network: Network, device: torch.device, limits: Limits, guarded: bool = True
    ) -> None:
        """Use `load`. Only the ablation's control turns off the guard against harmful steps."""
        self.device, self.limits = device, limits
        self.default_steps, self._network_points = network.config.steps, network.config.points
        self._network_id = hashlib.sha256(safetensors.torch.save(network.state_dict())).hexdigest()
        self._engine: CoreEngine | BatchEngine
        if device.type == "cpu" and isinstance(network, GuidedPointMAC):
            self._engine = CoreEngine(network.cpu(), guarded)
        else:
            self._engine = BatchEngine(network, device, guarded)
        self.costs, self._warm = Costs(), False
        keep_freed_memory()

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
        clusters = rehearsal(self.limits)
        with torch.inference_mode(False), _no_collection():
            self._engine.warm_up(self._jobs(clusters))
            self.complete(clusters[::2], steps=1)
            gc.collect()  # a full pass is due after so many imports, and must not fall in a frame
        self.costs = Costs()  # the first pass's times are those of compiling
        self.complete(clusters, steps=2)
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
        end = math.inf if budget_ms is None else time.monotonic() + budget_ms / 1000
        with torch.inference_mode(False), _no_collection():
            self.costs.begin_frame()
            jobs = self._jobs(clusters)
            self._engine.run(jobs, steps, Ledger(self.costs, end, min(crew_size(), len(jobs))))
        return [job.result for job in jobs]

    def _jobs(self, clusters: list[Cluster]) -> list[Job]:
        terms = Terms(self.limits, self.costs, self._network_id, self._network_points)
        return [Job(cluster, terms) for cluster in clusters]


@contextmanager
def _no_collection() -> Iterator[None]:
    """A frame makes no cycles, but its many short-lived objects would set off Python's collector,
    whose pass over all of torch takes longer than a frame."""
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if enabled:
            gc.enable()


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
