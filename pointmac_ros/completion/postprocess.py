"""From the network's surface back to the cluster's frame, joined with what was measured."""

from typing import NamedTuple

import numpy as np

from pointmac_ros.completion.cluster import AdaptationState, Cluster
from pointmac_ros.completion.limits import Limits
from pointmac_ros.completion.result import Completion, Status
from pointmac_ros.geometry.arrays import Floats, packed
from pointmac_ros.geometry.boxes import Box, box_along, lengthwise, rough_box, tight_axes
from pointmac_ros.geometry.clouds import directions, transformed
from pointmac_ros.geometry.compiling import kernel
from pointmac_ros.geometry.object_frame import ObjectFrame
from pointmac_ros.geometry.planes import heights
from pointmac_ros.geometry.ranks import median
from pointmac_ros.geometry.search import count_near, nearest_rows
from pointmac_ros.model.fused.patches import sample, sample_by_certainty

# In object sizes.
_WORST_FIT = 0.15  # the mean distance from measured points to the surface
GAP = 0.02  # an inferred point nearer than this to a measured one adds nothing

_SMALLEST_SHARE = 1 / 16  # of the samples; a smaller gap is not worth crowding with points
EVEN_SAMPLES = 2048  # that the measured points are compared with


class Joined(NamedTuple):
    """A surface compared with what was measured, in the object's frame."""

    misfit: float
    noise: float
    """The scan's scatter about the smooth surface stands for the sensor's noise."""
    normals: Floats
    """Of the measured points."""
    inferred: Floats
    """The samples that fill the gaps."""
    upright_box: Box | None = None
    """In the cluster's frame, if it has been found already."""

    @property
    def fits(self) -> bool:
        return self.misfit <= _WORST_FIT


def join_surface(
    measured: Cluster, frame: ObjectFrame, coefficients: Floats, limits: Limits
) -> Joined | None:
    """None if the patches do not fit what was measured."""
    surface = sample(coefficients, EVEN_SAMPLES).astype(np.float64)
    if not (np.isfinite(coefficients).all() and np.isfinite(surface).all()):
        return None
    local = frame.to_local(measured.points)
    closest = surface.take(nearest_rows(local, surface[:, :3]), axis=0)
    misfit, scatter, normals = _compare(local, packed(closest), frame.to_local(measured.viewpoints))
    if misfit > _WORST_FIT:
        return None
    plane = None if measured.support_plane is None else frame.plane_to_local(measured.support_plane)
    inferred = _infer(coefficients, local, plane, limits)
    return Joined(misfit, median(scatter), normals, inferred)


def restore(
    measured: Cluster, frame: ObjectFrame, joined: Joined, steps: int, state: AdaptationState
) -> Completion:
    """The completed object, in the cluster's frame."""
    inferred, count = joined.inferred, len(measured.points)
    points = np.concatenate([measured.points, frame.to_world(inferred[:, :3])])
    observed, upright = np.arange(len(points)) < count, measured.vertical is not None
    box = joined.upright_box if upright else None
    box = box or box_along(tight_axes(points, frame, upright), points, observed)
    return Completion(
        points=points,
        observed=observed,
        normals=transformed(np.concatenate([joined.normals, inferred[:, 3:6]]), frame.rotation.T),
        uncertainty=np.concatenate([np.full(count, joined.noise), inferred[:, 6]]) * frame.size,
        box=lengthwise(box),
        status=Status.COMPLETED,
        steps=steps,
        state=state,
    )


def as_measured(
    cluster: Cluster, status: Status, steps: int = 0, state: AdaptationState | None = None
) -> Completion:
    """The answer for a cluster that was not completed. Its normals only point the right way."""
    points, count = cluster.points.copy(), len(cluster.points)
    box = rough_box(points, cluster.vertical) if count else Box(np.zeros(3), np.eye(3), np.zeros(3))
    if cluster.sensor_origin is None:
        normals = -directions(points, box.center[None], -box.rotation[:, 2])
    else:
        normals = directions(points, cluster.viewpoints, box.rotation[:, 2])
    return Completion(
        points, np.ones(count, bool), normals, np.zeros(count), box, status, steps, state
    )


def _infer(coefficients: Floats, measured: Floats, plane: Floats | None, limits: Limits) -> Floats:
    """The samples that fill the gaps between the measured points."""
    count, wanted = limits.surface_points, limits.min_inferred_points
    while True:
        surface: Floats = sample_by_certainty(coefficients, count).astype(np.float64)
        if plane is not None:
            surface = _lifted(surface, plane, measured)
        surface = surface.compress(count_near(surface[:, :3], measured, GAP, 1) == 0, axis=0)
        if len(surface) >= wanted or count * _SMALLEST_SHARE >= wanted:
            return surface
        count *= 2


def _lifted(surface: Floats, plane: Floats, measured: Floats) -> Floats:
    """Lift samples onto the support, or onto the lowest measured point if that lies deeper."""
    depths = min(0, heights(measured, plane).min()) - heights(surface[:, :3], plane)
    lifted, sunk = surface.copy(), np.flatnonzero(depths > 0)
    lifted[sunk, :3] += depths[sunk, None] * plane[:3]
    return lifted


@kernel
def _compare(points: Floats, closest: Floats, viewpoints: Floats) -> tuple[float, Floats, Floats]:
    """The mean distance to the closest samples, and each point's offset and normal there."""
    misfit, scatter, normals = 0.0, np.empty(len(points)), np.empty((len(points), 3))
    for i in range(len(points)):
        squared = height = facing = 0.0
        for axis in range(3):
            offset, normal = points[i, axis] - closest[i, axis], closest[i, 3 + axis]
            squared, height = squared + offset * offset, height + offset * normal
            if len(viewpoints):
                facing += normal * (viewpoints[min(i, len(viewpoints) - 1), axis] - points[i, axis])
        misfit, scatter[i] = misfit + np.sqrt(squared), abs(height)
        for axis in range(3):
            # On a thin wall the nearest prediction may be the far side's; the sensor saw this one.
            normals[i, axis] = -closest[i, 3 + axis] if facing < 0 else closest[i, 3 + axis]
    return misfit / len(points), scatter, normals
