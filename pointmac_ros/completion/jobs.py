"""One cluster on its way to its result: the stages round the network, and how much work each is."""

import math
from collections.abc import Sequence

from pointmac_ros.completion.budget import Stage
from pointmac_ros.completion.cluster import AdaptationState, Cluster
from pointmac_ros.completion.device_geometry import DeviceGeometry
from pointmac_ros.completion.limits import MOST_POINTS, Limits
from pointmac_ros.completion.postprocess import Joined, as_measured, join_surface, restore
from pointmac_ros.completion.preprocess import Scan, clean, sample_evenly, scan_of
from pointmac_ros.completion.result import Completion, Status
from pointmac_ros.geometry.arrays import Floats, lengths
from pointmac_ros.geometry.ranks import median
from pointmac_ros.geometry.sampling import subsample

_SMALLEST = 1e-3  # metres; anything less is one point, measured many times


class Job:
    result: Completion
    scan: Scan | None = None
    """The network's input, between preprocessing and postprocessing."""
    # What the device has done for it. The host does whatever is missing.
    _sampled: tuple[Cluster, Cluster] | None = None
    _joined: Joined | None = None

    def __init__(
        self, cluster: Cluster, limits: Limits, network_points: int, steps: int, on_device: bool
    ) -> None:
        self.steps = max(steps - cluster.steps_taken, 0)
        """The most that it has yet to take."""
        self.cluster, self._limits, self._network_points = cluster.finite(), limits, network_points
        upright = cluster.vertical is not None
        self.work = stage_work(len(self.cluster.points), limits, on_device, upright)

    @property
    def rank(self) -> tuple[float, float]:
        """Lower goes first: by priority, and then the nearest."""
        cluster, distance = self.cluster, math.inf
        if cluster.sensor_origin is not None and len(cluster.points):
            distance = median(lengths(subsample(cluster.points, 31) - cluster.viewpoints[0]))
        return -(cluster.priority or 0), distance

    @property
    def refusal(self) -> Status | None:
        """The status that its number of points alone decides."""
        if len(self.cluster.points) < self._limits.min_points:
            return Status.TOO_FEW_POINTS
        return Status.TOO_LARGE if len(self.cluster.points) > MOST_POINTS else None

    @property
    def offsets(self) -> Floats | None:
        """Where its adaptation goes on from."""
        return None if self.cluster.state is None else self.cluster.state.offsets

    @staticmethod
    def sample_together(jobs: Sequence["Job"], geometry: DeviceGeometry) -> None:
        """The device's part of `preprocess`."""
        for job, sampled in zip(jobs, geometry.sample([job.cluster for job in jobs]), strict=True):
            job._sampled = sampled

    @staticmethod
    def join_together(
        jobs: Sequence["Job"], coefficients: Sequence[Floats], geometry: DeviceGeometry
    ) -> None:
        """The device's part of `postprocess`."""
        surfaces = [(j._cleaned, j.frame, c) for j, c in zip(jobs, coefficients, strict=True)]
        for job, joined in zip(jobs, geometry.join(surfaces), strict=True):
            job._joined = joined

    def preprocess(self) -> None:
        """Make its `scan`, or else its `result`."""
        if self._sampled:
            (self._cleaned, chosen), self._sampled = self._sampled, None
        else:
            self._cleaned = clean(self.cluster, self._limits.measured_points)
            chosen = sample_evenly(self._cleaned, self._network_points)
        # Farthest-point order spans the cluster with its first two points, and repeats none early.
        leading = chosen.points[: self._limits.min_points]
        length = lengths(leading[1] - leading[0])
        if length < _SMALLEST or (leading[1:] == leading[0]).all(1).any():
            self.pass_through(Status.TOO_FEW_POINTS)
        elif length > self._limits.max_size:
            self.pass_through(Status.TOO_LARGE)
        else:
            self.frame = chosen.object_frame()
            self.scan = scan_of(chosen, self.frame)

    def postprocess(self, coefficients: Floats, steps: int, state: AdaptationState) -> None:
        steps += self.cluster.steps_taken
        joined, self._joined = self._joined, None
        # Only the host can go on sampling until there are enough.
        if joined is None or len(joined.inferred) < self._limits.min_inferred_points:
            joined = join_surface(self._cleaned, self.frame, coefficients, self._limits)
        if joined and joined.fits:
            self.result = restore(self._cleaned, self.frame, joined, steps, state)
        else:
            self.result = as_measured(self.cluster, Status.POOR_FIT, steps)
        del self._cleaned, self.scan

    def pass_through(self, status: Status) -> None:
        self.result = as_measured(self.cluster, status, 0, self.cluster.state)


def stage_work(
    points: int, limits: Limits, on_device: bool, upright: bool = True
) -> dict[Stage, float]:
    """How each stage's time grows with an object's points. `Costs` learns the scale."""
    kept = min(points, limits.measured_points)
    samples = max(limits.surface_points, 2 * limits.min_inferred_points)
    before, after = 1 + kept / 2000 + points / 20_000, 1 + kept / 6000 + samples / 4000
    if on_device:  # the host is left with the scan, a box that has no up, and denser sampling
        before, after = 0.3, 0.15 + (not upright) + after * (limits.min_inferred_points > 0)
    return {
        "preprocess": before,
        "postprocess": after,
        "pass": 1 + points / 8000,
    }
