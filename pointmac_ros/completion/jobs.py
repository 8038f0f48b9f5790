"""One cluster on its way to its result: the stages around the network, and their effort."""

import logging
import math
from functools import cache
from typing import NamedTuple

import numpy as np

from pointmac_ros.completion.admission import Sighting, clean, sample_evenly
from pointmac_ros.completion.budget import Costs, Stage
from pointmac_ros.completion.cluster import AdaptationState, Cluster
from pointmac_ros.completion.limits import MOST_POINTS, Limits
from pointmac_ros.completion.normalisation import scan_of
from pointmac_ros.completion.restoration import as_measured, restore
from pointmac_ros.completion.result import Completion, Status
from pointmac_ros.geometry.arrays import Floats, lengths
from pointmac_ros.geometry.frames import ObjectFrame
from pointmac_ros.model.fused.patches import sample

_SMALLEST = 1e-3  # metres; anything less is one point, measured many times

log = logging.getLogger(__name__)


class Terms(NamedTuple):
    """What a frame's jobs share."""

    limits: Limits
    costs: Costs
    network_id: str
    network_points: int


class Job:
    result: Completion
    scan: tuple[Floats, Floats, Floats, Floats]
    """For the network, once admitted."""
    frame: ObjectFrame
    _cleaned: Sighting

    def __init__(self, cluster: Cluster, terms: Terms) -> None:
        self._finite, self._state, self._terms = Sighting.of(cluster), cluster.state, terms
        limits, self._costs = terms.limits, terms.costs
        if cluster.state is not None and cluster.state.network_id != terms.network_id:
            log.warning("a cluster's state comes from another checkpoint; adapting it afresh")
            self._state = None
        self.urgency = -(cluster.priority or 0), _range(self._finite)
        """Lower goes first."""
        count = len(self._finite.points)
        kept = min(count, limits.measured_points)
        samples = max(limits.surface_points, 2 * limits.min_inferred_points)
        # How a stage's time grows with the points. `Costs` learns the scale.
        self.efforts: dict[Stage, float] = {
            "admit": 1 + kept / 2000 + count / 20_000,
            "finish": 1 + kept / 6000 + samples / 4000,
            "refuse": 1 + count / 8000,
        }

    def cost(self, stage: Stage) -> float:
        return self._costs.of(stage, self.efforts[stage])

    @property
    def objection(self) -> Status | None:
        """What the number of points alone says against it."""
        if len(self._finite.points) < self._terms.limits.min_points:
            return Status.TOO_FEW_POINTS
        return Status.TOO_LARGE if len(self._finite.points) > MOST_POINTS else None

    @property
    def offsets(self) -> Floats | None:
        """Where its adaptation goes on from."""
        return None if self._state is None else self._state.offsets

    def admit(self) -> bool:
        """Make its `scan`, or else refuse it."""
        limits = self._terms.limits
        with self._costs.measuring("admit", self.efforts["admit"]):
            self._cleaned = clean(self._finite, limits.measured_points)
            chosen = sample_evenly(self._cleaned, self._terms.network_points)
            self.frame = chosen.frame()
            self.scan = scan_of(chosen, self.frame)
        # Farthest-point order spans the cluster with its first two points, and repeats none early.
        leading = chosen.points[: limits.min_points]
        length = lengths(leading[1] - leading[0])
        if length < _SMALLEST or (leading[1:] == leading[0]).all(1).any():
            self.refuse(Status.TOO_FEW_POINTS)
        elif length > limits.max_size:
            self.refuse(Status.TOO_LARGE)
        else:
            return True
        return False

    def finish(self, coefficients: Floats, offsets: Floats, steps: int) -> None:
        @cache
        def sampled(count: int) -> Floats:
            return sample(coefficients, count).astype(np.float64)

        state = AdaptationState(offsets.copy(), self._terms.network_id)
        with self._costs.measuring("finish", self.efforts["finish"]):
            self.result = restore(
                self._cleaned, self.frame, sampled, self._terms.limits, steps, state
            ) or as_measured(self._finite, Status.POOR_FIT, steps, None)
        del self._cleaned, self.scan

    def refuse(self, status: Status) -> None:
        with self._costs.measuring("refuse", self.efforts["refuse"]):
            self.result = as_measured(self._finite, status, 0, self._state)


def _range(sighting: Sighting) -> float:
    """Roughly how far an object is from its sensor."""
    if sighting.origins is None or not len(sighting.points):
        return math.inf
    stride = len(sighting.points) // 32 + 1
    ranges = sorted(lengths(sighting.points[::stride] - sighting.origins[::stride]).tolist())
    return ranges[len(ranges) // 2]
