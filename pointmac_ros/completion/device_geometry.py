"""The host's side of `device_stages.py`: clusters go up as float32, and rows and surfaces return.

The clusters themselves stay here in float64, so measured points come back exactly.
"""

import math
from collections.abc import Sequence
from functools import partial
from itertools import cycle, islice

import numpy as np
import torch

from pointmac_ros.completion.cluster import Cluster
from pointmac_ros.completion.device_stages import clean_and_sample, join_surfaces
from pointmac_ros.completion.limits import Limits
from pointmac_ros.completion.postprocess import Joined
from pointmac_ros.completion.preprocess import support_to_strip
from pointmac_ros.geometry.arrays import Floats, Ints
from pointmac_ros.geometry.boxes import Box
from pointmac_ros.geometry.object_frame import ObjectFrame
from pointmac_ros.geometry.sampling import subsample_indices
from pointmac_ros.model.config import ModelConfig
from pointmac_ros.model.decoder import CHANNELS, TERMS
from pointmac_ros.model.graphs import BatchedFunction, Buffers, record_functions

Surface = tuple[Cluster, ObjectFrame, Floats]
"""A cleaned cluster, its frame, and its patches' coefficients."""

_MOST_POINTS = 8192  # measured or surface points; the searches take time for every pair
_HEADROOM = 4  # times `measured_points`; a larger cluster is subsampled to that first
_PLACING_POINTS = 31


class DeviceGeometry:
    """For one thread at a time. It runs eagerly until its graphs are recorded."""

    def __init__(
        self, device: torch.device, batch_size: int, limits: Limits, config: ModelConfig
    ) -> None:
        self._limits, self._network_points = limits, config.points
        coefficients = config.anchors * config.patches_per_anchor, TERMS, CHANNELS
        kept = limits.measured_points
        self._raw = Buffers(device, batch_size, [(_HEADROOM * kept, 3), (1,), (4,)])
        shapes = [coefficients, (kept, 3), (1,), (kept, 3), (1,), (4,)]
        self._cleaned = Buffers(device, batch_size, shapes)
        sample = partial(clean_and_sample, limit=kept, samples=config.points)
        self.sampling = BatchedFunction(partial(sample, strip=False), self._raw)
        self.stripping = BatchedFunction(partial(sample, strip=True), self._raw)
        """Sampling for a batch in which some cluster may hold points of its support."""
        join = partial(join_surfaces, samples=limits.surface_points)
        self.joining = BatchedFunction(join, self._cleaned)

    @staticmethod
    def suits(limits: Limits) -> bool:
        return max(limits.measured_points, limits.surface_points) <= _MOST_POINTS

    @property
    def functions(self) -> list[BatchedFunction]:
        return [self.sampling, self.stripping, self.joining]

    def record(self, sizes: Sequence[int], trials: Sequence[tuple[Cluster, Floats]]) -> bool:
        """Whether its graphs give eager answers for these clusters and their coefficients."""
        # They are recorded on other inputs than they are tried on, which shows a frozen value.
        record_functions(self.functions, sizes)
        clusters, coefficients = zip(*islice(cycle(trials), max(sizes)), strict=True)
        pairs = zip(self.sample(clusters), coefficients, strict=True)
        self.join([(cleaned, chosen.object_frame(), own) for (cleaned, chosen), own in pairs])
        return all(function.agrees() for function in self.functions)

    def serves(self, limits: Limits) -> bool:
        """Whether those limits give the shapes that it was made for."""
        own = self._limits.measured_points, self._limits.surface_points
        return own == (limits.measured_points, limits.surface_points)

    def sample(self, clusters: Sequence[Cluster]) -> list[tuple[Cluster, Cluster]]:
        """For finite clusters that have points, the results of `clean` and of `sample_evenly`."""
        clusters = [self._within_headroom(cluster) for cluster in clusters]
        for slot, cluster in enumerate(clusters):
            points, plane = _near_origin(cluster)
            self._raw.write(slot, [points, np.array([len(points)]), plane])
        strip = any(support_to_strip(cluster) is not None for cluster in clusters)
        kept, picks = (self.stripping if strip else self.sampling)(len(clusters))
        return [
            (c.take(rows[rows >= 0]), c.take(_cycled(order[order >= 0], self._network_points)))
            for c, rows, order in zip(clusters, kept, picks, strict=True)
        ]

    def join(self, surfaces: Sequence[Surface]) -> list[Joined]:
        for slot, (cluster, frame, coefficients) in enumerate(surfaces):
            points, origins = frame.to_local(cluster.points), frame.to_local(cluster.viewpoints)
            parts = [
                coefficients,
                points,
                np.array([len(points)]),
                origins,
                np.array([len(origins)]),
                _local_plane(cluster.support_plane, frame),
            ]
            self._cleaned.write(slot, parts)
        joined = []
        for (cluster, frame, _), normals, inferred, figures in zip(
            surfaces, *self.joining(len(surfaces)), strict=True
        ):
            count, misfit, noise, yaw, *sides = figures.tolist()
            box = _upright_box(yaw, sides, frame) if math.isfinite(misfit) else None
            normals, inferred = normals[: len(cluster.points)], inferred[: int(count)]
            joined.append(Joined(misfit, noise, normals, inferred, box))
        return joined

    def _within_headroom(self, cluster: Cluster) -> Cluster:
        count, most = len(cluster.points), _HEADROOM * self._limits.measured_points
        if count <= most:
            return cluster
        rows = np.sort(subsample_indices(count, most))
        return cluster.take(rows[np.diff(rows, prepend=-1) > 0])


def _near_origin(cluster: Cluster) -> tuple[Floats, Floats]:
    """Its points and the support to strip, where float32 holds them whatever the input's frame."""
    few = cluster.take(subsample_indices(len(cluster.points), _PLACING_POINTS))
    rotation = few.object_frame().rotation
    # The median, because one stray would carry the mean away.
    centre = rotation @ np.sort(few.points @ rotation, axis=0)[len(few.points) // 2]
    frame, plane = ObjectFrame(centre, rotation, 1.0), support_to_strip(cluster)
    return frame.to_local(cluster.points), _local_plane(plane, frame)


def _cycled(rows: Ints, count: int) -> Ints:
    return rows if len(rows) == count else np.resize(rows, count)


def _upright_box(yaw: float, sides: list[float], frame: ObjectFrame) -> Box:
    cos, sin = math.cos(yaw), math.sin(yaw)
    axes = frame.rotation @ np.array([[cos, -sin, 0], [sin, cos, 0], [0, 0, 1]])
    low, high = frame.size * np.array(sides).reshape(2, 3)
    return Box(frame.centre + axes @ (low + high) / 2, axes, high - low)


def _local_plane(plane: Floats | None, frame: ObjectFrame) -> Floats:
    return np.zeros(4) if plane is None else frame.plane_to_local(plane)
