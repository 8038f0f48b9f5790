"""A completion that a track keeps, and how it is checked against a new frame."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from pointmac_ros.completion.cluster import Cluster
from pointmac_ros.completion.result import Completion
from pointmac_ros.geometry.arrays import Floats, Ints, Mask, lengths
from pointmac_ros.geometry.boxes import box_along
from pointmac_ros.geometry.planes import heights
from pointmac_ros.geometry.poses import Pose
from pointmac_ros.geometry.ranks import bounds, median
from pointmac_ros.geometry.registration import Prior, Target, register, residuals
from pointmac_ros.geometry.sampling import subsample, subsample_indices, voxel_downsample
from pointmac_ros.geometry.search import count_near

FITTED_POINTS = 128
_TARGET_POINTS, _CHECKED_POINTS = 1024, 256
_NOISE, _NOISE_PER_METRE = 0.002, 0.003
_MOST_SEEN_THROUGH = 0.06  # of the measured points that the sensor has a clear line to
# Shares of a frame's points.
MOST_NOVEL, _MOST_BLEED = 0.04, 0.2
_MOST_DISOWNED = 0.3
_FEWEST_VIOLATIONS = 6


class Fit(NamedTuple):
    """How a frame's points lie on the shape."""

    pose: Pose
    """From the frame to the object."""
    errors: Floats
    """For each point, its squared distance from the surface over what is tolerated there."""
    nearest: Ints
    """For each point, a row of the shape's `target`."""

    @property
    def cost(self) -> float:
        return float(np.minimum(self.errors, 1).mean())


class RestingAnswer:
    """The answer for an object and a sensor that both stand still, and a quick test of that."""

    def __init__(
        self, completion: Completion, shape: "KeptShape", pose: Pose, points: Floats
    ) -> None:
        """`pose` takes the frame, in which the object has these `points`, to the shape."""
        self.completion, self._shape, self._pose, self._count = completion, shape, pose, len(points)
        self._measured = pose.inverse().apply(shape.measured)
        self._usual = median(shape.fit(subsample(points, FITTED_POINTS), pose).errors)
        self._strays = 0
        """For how many frames in a row points have lain off the shape."""

    def holds_for(self, cluster: Cluster) -> bool:
        """It goes by the median, which bleed hardly moves."""
        if len(cluster.points) < 0.6 * self._count:
            return False
        errors = self._shape.fit(subsample(cluster.points, FITTED_POINTS), self._pose).errors
        off = np.count_nonzero(errors > 1) / len(errors)
        self._strays = (self._strays + 1) * bool(off > MOST_NOVEL)
        if median(errors) > 1.5 * self._usual + 0.01 or off > _MOST_BLEED or self._strays > 2:
            return False
        space = cluster.free_space
        return not space or bool(
            np.count_nonzero(space.passes_through(self._measured)) < _FEWEST_VIOLATIONS
        )


class KeptShape:
    """In the object's own coordinates, whose origin lies within it."""

    def __init__(self, completion: Completion, distance: float, height: float | None) -> None:
        """`distance` is the sensor's, on which its noise depends. `height` is over the support."""
        self._height = height
        self.completion, self.noise = completion, _NOISE + _NOISE_PER_METRE * distance
        self.size = max(float(lengths(completion.box.size)), 1e-3)
        self.spacing = 1.5 * self.size / _TARGET_POINTS**0.5
        rows = voxel_downsample(completion.points / self.size, _TARGET_POINTS)
        tolerance = completion.uncertainty[rows] + self.noise / 2
        self.target = Target(completion.points[rows], completion.normals[rows], tolerance)
        self.is_measured: Mask = completion.observed[rows]
        """For each row of `target`."""
        measured = np.flatnonzero(self.is_measured)
        measured = measured[subsample_indices(len(measured), _CHECKED_POINTS)]
        self.measured, self._normals = self.target.points[measured], self.target.normals[measured]

    def count_known(self, rows: Ints) -> int:
        """How many of these rows of `target` were measured, or lie right beside one that was."""
        measured = self.target.points[self.is_measured]
        return int(count_near(self.target.points[rows], measured, self.spacing, 1).sum())

    def fit(self, points: Floats, pose: Pose) -> Fit:
        (distances,), (offsets,), (nearest,) = residuals(points, self.target, pose.matrix[None])
        aside = np.maximum(distances - self.spacing, 0)
        errors = (offsets**2 + aside**2) / (2 * self.target.uncertainty[nearest]) ** 2
        return Fit(pose, errors, nearest)

    def registered(
        self,
        points: Floats,
        sensor: Floats,
        start: Pose,
        prior: Prior,
        rounds: int,
        new_side: bool = False,
    ) -> Fit:
        """On a `new_side` the inferred surface is only a guess, and counts for little."""
        target = self.target
        if new_side:
            target = target._replace(
                uncertainty=target.uncertainty * np.where(self.is_measured, 1, 4)
            )
        facing = target.facing(start.apply(sensor))
        return self.fit(points, register(points, facing, start, prior, rounds))

    def is_contradicted(self, cluster: Cluster, to_frame: Pose, margin: float) -> bool:
        """Whether what was measured before now lies in free space, or has lost the support.

        A face that is seen edge on is in free space at the slightest error, hence the `margin`.
        """
        if self._is_off_support(cluster, to_frame, 0.02 * self.size + margin):
            return True
        if cluster.free_space is None:
            return False
        points = to_frame.apply(self.measured)
        clearance = cluster.free_space.clearance(points)
        inward = points - margin * to_frame.turn(self._normals)
        through = np.count_nonzero((clearance > 0) & cluster.free_space.passes_through(inward))
        return bool(through >= max(_FEWEST_VIOLATIONS, _MOST_SEEN_THROUGH * np.sum(clearance >= 0)))

    def _is_off_support(self, cluster: Cluster, to_frame: Pose, tolerance: float) -> bool:
        """Fitted to a shorter object of its kind it sinks, and fitted to a taller one it hovers."""
        own = height_of(to_frame.apply(self.target.points), cluster)
        measured = height_of(cluster.points, cluster)
        if own is None or measured is None:
            return False
        stood = self._height is not None and self._height < tolerance
        sinks = own < min(self._height or 0, measured, 0) - tolerance
        return sinks or (stood and own > max(measured, 0) + tolerance)

    def is_disowned(self, cluster: Cluster, to_frame: Pose) -> bool:
        """Whether much of it is still in plain sight, but no longer part of the cluster."""
        if cluster.free_space is None:
            return False
        points = to_frame.apply(self.measured)
        points = points[cluster.free_space.clearance(points) == 0]
        near = count_near(points, subsample(cluster.points, 512), 2 * self.spacing + self.noise, 1)
        return bool(np.sum(near == 0) > max(_MOST_DISOWNED * len(points), _FEWEST_VIOLATIONS))

    def answer(
        self,
        cluster: Cluster,
        pose: Pose,
        is_still: bool,
        outgrown: bool,
        recur: Callable[[Floats], Mask],
        carve: bool,
        limit: int,
    ) -> Completion:
        """This frame's points, and the kept ones wherever this frame measured nothing.

        Points off the shape are left out as bleed, unless they `recur` or the object has
        `outgrown` it. Earlier measurements count as observed only if it `is_still`.
        """
        kept = self.completion.moved(to_frame := pose.inverse())
        fit = self.fit(cluster.points, pose)
        off = np.flatnonzero(fit.errors >= 1)
        lasting = off if outgrown else off[recur(pose.apply(cluster.points[off]))]
        new = np.concatenate([np.flatnonzero(fit.errors < 1), lasting])
        if cluster.free_space is None:
            needed = ~kept.observed
        else:
            clearance = cluster.free_space.clearance(kept.points)
            needed = np.where(kept.observed, ~(clearance >= 0), ~(carve & (clearance > 0)))
            # A mask that is too small must leave no hole.
            unmasked = kept.observed & (clearance == 0)
            is_hit = np.bincount(fit.nearest, minlength=len(self.is_measured)) > 0
            if np.mean(is_hit[self.is_measured]) < 0.8:
                some = subsample(cluster.points, 512)
                needed[unmasked] = (
                    count_near(kept.points[unmasked], some, self.spacing + self.noise, 1) == 0
                )
        earlier, inferred = (
            np.flatnonzero(needed & (kept.observed == flag)) for flag in (True, False)
        )
        if is_still and len(new) + len(earlier) > limit:
            share = limit / (len(new) + len(earlier))
            new, earlier = (
                r[subsample_indices(len(r), int(share * len(r)))] for r in (new, earlier)
            )
        old, nearest = np.concatenate([earlier, inferred]), fit.nearest[new]
        points = np.concatenate([cluster.points.take(new, axis=0), kept.points.take(old, axis=0)])
        normals = to_frame.turn(self.target.normals.take(nearest, axis=0))
        observed = np.arange(len(points)) < len(new) + is_still * len(earlier)
        return replace(
            kept,
            points=points,
            observed=observed,
            normals=np.concatenate([normals, kept.normals.take(old, axis=0)]),
            uncertainty=np.append(np.full(len(new), kept.uncertainty[0]), kept.uncertainty[old]),
            box=box_along(kept.box.rotation, points, observed) if outgrown else kept.box,
        )


def height_of(points: Floats, cluster: Cluster) -> float | None:
    """Of the lowest few over the cluster's support, if it has one."""
    if cluster.support_plane is None:
        return None
    return float(bounds(heights(subsample(points, 512), cluster.support_plane), 0.02)[0])
