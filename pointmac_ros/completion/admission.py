"""Cleaning a cluster: which of its points count, and which of those the network sees."""

from dataclasses import dataclass

import numpy as np
import torch

from pointmac_ros.completion.cluster import FARTHEST, Cluster
from pointmac_ros.geometry.arrays import Floats, Ints
from pointmac_ros.geometry.frames import ObjectFrame
from pointmac_ros.geometry.outliers import before_gap, in_crowd
from pointmac_ros.geometry.sampling import farthest_points
from pointmac_ros.geometry.thinning import thin_evenly


@dataclass(frozen=True)
class Sighting:
    """Finite points with their hints, all in one frame. `origins` has a row for each point."""

    points: Floats
    origins: Floats | None
    up: Floats | None
    plane: Floats | None

    @classmethod
    def of(cls, cluster: Cluster) -> "Sighting":
        """The cluster less its NaN and Inf."""
        points, origins, plane = cluster.points, cluster.sensor_origin, cluster.support_plane
        if origins is not None:
            origins = np.broadcast_to(origins, points.shape)
        up = plane[:3] if cluster.up is None and plane is not None else cluster.up
        sighting = cls(points, origins, up, plane)
        for array in (points, cluster.sensor_origin):
            if array is not None and not (np.abs(array) < FARTHEST).all():
                reach = np.abs(points) if origins is None else np.abs(np.hstack([points, origins]))
                return sighting.take(np.flatnonzero((reach < FARTHEST).all(1)))
        return sighting

    def take(self, indices: Ints) -> "Sighting":
        origins = None if self.origins is None else self.origins[indices]
        return Sighting(self.points[indices], origins, self.up, self.plane)

    def frame(self) -> ObjectFrame:
        sensor = None if self.origins is None else self.origins.mean(0)
        return ObjectFrame.fit(self.points, self.up, sensor)


def clean(sighting: Sighting, limit: int) -> Sighting:
    """Drop the outliers of a sighting that has points, and thin the rest evenly to `limit`."""
    body = sighting.take(np.flatnonzero(before_gap(sighting.points)))
    local = body.frame().to_local(body.points)
    kept = thin_evenly(local, limit)
    return body.take(kept[in_crowd(local[kept], local)])


def sample_evenly(sighting: Sighting, count: int) -> Sighting:
    """Exactly `count` points in farthest-point order, going round again if there are too few."""
    local = torch.from_numpy(sighting.frame().to_local(sighting.points))
    order = farthest_points(local[None], min(count, len(local)))[0].numpy()
    return sighting.take(np.resize(order, count))
