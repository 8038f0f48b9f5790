"""Clusters that were admitted, and a batch of them on its way through the network."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, partial

import numpy as np
import torch

from pointmac_ros.completion.admission import Sighting, clean, sample_evenly
from pointmac_ros.completion.cluster import AdaptationState
from pointmac_ros.completion.limits import MOST_POINTS, Limits
from pointmac_ros.completion.normalisation import normalise
from pointmac_ros.completion.restoration import as_measured, restore
from pointmac_ros.completion.result import Completion, Status
from pointmac_ros.geometry.arrays import Floats, lengths
from pointmac_ros.model.adaptation import begin
from pointmac_ros.model.network import Network

_SMALLEST = 1e-3  # metres; anything less is one point, measured many times


@dataclass(frozen=True)
class Job:
    finite: Sighting
    cleaned: Sighting
    sample: Sighting
    state: AdaptationState | None


def admit(
    finite: Sighting, state: AdaptationState | None, limits: Limits, count: int
) -> Job | Status:
    """A job with `count` points for the network, or the reason why there is none."""
    if len(finite.points) > MOST_POINTS:
        return Status.TOO_LARGE
    cleaned = clean(finite, limits.measured_points)
    sample = sample_evenly(cleaned, count)
    # Farthest-point order spans the cluster with its first two points, and repeats none early.
    leading = sample.points[: limits.min_points]
    length = lengths(leading[1] - leading[0])
    if length < _SMALLEST or (leading[1:] == leading[0]).all(1).any():
        return Status.TOO_FEW_POINTS
    return Status.TOO_LARGE if length > limits.max_size else Job(finite, cleaned, sample, state)


class JobBatch:
    """Making one encodes its jobs. Then take any number of steps, and finish."""

    def __init__(self, jobs: Sequence[Job], network: Network, device: torch.device) -> None:
        self._jobs, self._steps, self._device = jobs, 0, device
        scans, self._frames = normalise([job.sample for job in jobs])
        offsets = None
        if any(job.state for job in jobs):
            fresh = np.zeros(network.offset_count, np.float32)
            rows = np.stack([job.state.offsets if job.state else fresh for job in jobs])
            offsets = torch.from_numpy(rows).to(device)
        self._adaptation = begin(network, scans.to(device), offsets)
        self._wait_for_device()

    def __len__(self) -> int:
        return len(self._jobs)

    def step(self) -> None:
        self._adaptation.step()
        self._steps += 1
        self._wait_for_device()

    def finish(self, limits: Limits, network_id: str, guarded: bool) -> list[Completion]:
        surfaces, offsets = self._adaptation.answer(guarded)

        @cache
        def sampled(count: int) -> Floats:
            points, normals, uncertainty = surfaces.sample(count)
            return torch.cat([points, normals, uncertainty[..., None]], -1).cpu().numpy()

        def sample_of(row: int, count: int) -> Floats:
            return sampled(count)[row].astype(np.float64)

        states = [AdaptationState(row.copy(), network_id) for row in offsets.cpu().numpy()]
        return [
            restore(job.cleaned, frame, partial(sample_of, row), limits, self._steps, states[row])
            or as_measured(job.finite, Status.POOR_FIT, self._steps, None)
            for row, (job, frame) in enumerate(zip(self._jobs, self._frames, strict=True))
        ]

    def _wait_for_device(self) -> None:
        """CUDA returns before it is done, and the budget must see what a stage really took."""
        if self._device.type == "cuda":
            torch.cuda.synchronize(self._device)
