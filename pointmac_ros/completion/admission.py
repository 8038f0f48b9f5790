"""Cleaning a cluster: which of its points count, and which of those the network sees."""

from dataclasses import dataclass

import numpy as np

from pointmac_ros.completion.cluster import FARTHEST, Cluster
from pointmac_ros.geometry.arrays import Floats, Ints, Mask, as_columns, packed
from pointmac_ros.geometry.clouds import moments, within_reach
from pointmac_ros.geometry.frames import ObjectFrame
from pointmac_ros.geometry.outliers import before_gap, in_crowd
from pointmac_ros.geometry.sampling import farthest_columns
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
        points, origins, plane = (
            packed(cluster.points),
            cluster.sensor_origin,
            cluster.support_plane,
        )
        if origins is not None:
            origins = np.broadcast_to(origins, points.shape)
        up = plane[:3] if cluster.up is None and plane is not None else cluster.up
        sighting = cls(points, origins, up, plane)
        finite = within_reach(points, -1, FARTHEST)
        if origins is not None:
            finite &= within_reach(sighting.viewpoints, -1, FARTHEST)
        return sighting.where(finite)

    @property
    def viewpoints(self) -> Floats:
        """The origins, as a single row if one was broadcast to all. Empty if they are unknown."""
        if self.origins is None:
            return np.zeros((0, 3))
        return self.origins if self.origins.strides[0] else self.origins[:1]

    def take(self, indices: Ints) -> "Sighting":
        points, origins = self.points.take(indices, axis=0), self.origins
        if origins is not None:
            views = self.viewpoints
            origins = np.broadcast_to(views, points.shape) if len(views) == 1 else views[indices]
        return Sighting(points, origins, self.up, self.plane)

    def where(self, kept: Mask) -> "Sighting":
        return self if kept.all() else self.take(np.flatnonzero(kept))

    def frame(self) -> ObjectFrame:
        sensor = None if self.origins is None else moments(self.viewpoints)[0]
        return ObjectFrame.fit(self.points, self.up, sensor)


def clean(sighting: Sighting, limit: int) -> Sighting:
    """Drop the outliers of a sighting that has points, and thin the rest evenly to `limit`."""
    body = sighting.where(before_gap(sighting.points))
    local = body.frame().to_local(body.points)
    kept = thin_evenly(local, limit)
    return body.take(kept[in_crowd(local.take(kept, axis=0), local)])


def sample_evenly(sighting: Sighting, count: int) -> Sighting:
    """Exactly `count` points in farthest-point order, going round again if there are too few."""
    local = sighting.frame().to_local(sighting.points)
    order = farthest_columns(as_columns(local), min(count, len(local)), False)
    return sighting.take(order[np.arange(count) % len(order)])
