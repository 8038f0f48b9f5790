"""From the network's surface back to the cluster's frame, joined with what was measured."""

import numpy as np

from pointmac_ros.completion.admission import Sighting
from pointmac_ros.completion.cluster import AdaptationState
from pointmac_ros.completion.gaps import Sampler, fill_gaps
from pointmac_ros.completion.limits import Limits
from pointmac_ros.completion.result import Completion, Status
from pointmac_ros.geometry.arrays import Floats, packed
from pointmac_ros.geometry.boxes import Box, box_along, lengthwise, rough_box, tight_axes
from pointmac_ros.geometry.clouds import directions, transformed
from pointmac_ros.geometry.compiling import kernel
from pointmac_ros.geometry.frames import ObjectFrame
from pointmac_ros.geometry.ranks import median
from pointmac_ros.geometry.slabs import nearest_rows

_WORST_FIT = 0.15  # the mean distance from measured points to the surface, in object sizes


def restore(
    measured: Sighting,
    frame: ObjectFrame,
    sample: Sampler,
    limits: Limits,
    steps: int,
    state: AdaptationState,
) -> Completion | None:
    """The completed object, or None if the surface does not fit what was measured."""
    surface = sample(limits.surface_points)
    if not np.isfinite(surface).all():
        return None
    local = frame.to_local(measured.points)
    closest = surface.take(nearest_rows(local, surface[:, :3]), axis=0)
    viewpoints = frame.to_local(measured.viewpoints)
    misfit, heights, normals = _compare(local, packed(closest), viewpoints)
    if misfit > _WORST_FIT:
        return None
    plane = None if measured.plane is None else frame.plane_to_local(measured.plane)
    inferred = fill_gaps(sample, local, plane, limits)

    points = np.concatenate([measured.points, frame.to_world(inferred[:, :3])])
    observed = np.arange(len(points)) < len(local)
    # The scan's scatter about the smooth predicted surface stands for the sensor's noise.
    noise = np.full(len(local), median(heights))
    axes = tight_axes(points, frame, upright=measured.up is not None)
    return Completion(
        points=points,
        observed=observed,
        normals=transformed(np.concatenate([normals, inferred[:, 3:6]]), frame.rotation.T),
        uncertainty=np.concatenate([noise, inferred[:, 6]]) * frame.size,
        box=lengthwise(box_along(axes, points, observed)),
        status=Status.COMPLETED,
        steps=steps,
        state=state,
    )


def as_measured(
    sighting: Sighting, status: Status, steps: int, state: AdaptationState | None
) -> Completion:
    """The answer for a cluster that was not completed. Its normals only point the right way."""
    points, count = sighting.points.copy(), len(sighting.points)
    box = rough_box(points, sighting.up) if count else Box(np.zeros(3), np.eye(3), np.zeros(3))
    if sighting.origins is None:
        normals = -directions(points, box.center[None], -box.rotation[:, 2])
    else:
        normals = directions(points, sighting.viewpoints, box.rotation[:, 2])
    return Completion(
        points, np.ones(count, bool), normals, np.zeros(count), box, status, steps, state
    )


@kernel
def _compare(points: Floats, closest: Floats, viewpoints: Floats) -> tuple[float, Floats, Floats]:
    """The mean distance to the closest samples, and each point's height and normal there."""
    misfit, heights, normals = 0.0, np.empty(len(points)), np.empty((len(points), 3))
    for i in range(len(points)):
        squared = height = facing = 0.0
        for axis in range(3):
            offset, normal = points[i, axis] - closest[i, axis], closest[i, 3 + axis]
            squared, height = squared + offset * offset, height + offset * normal
            if len(viewpoints):
                facing += normal * (viewpoints[min(i, len(viewpoints) - 1), axis] - points[i, axis])
        misfit, heights[i] = misfit + np.sqrt(squared), abs(height)
        for axis in range(3):
            # On a thin wall the nearest prediction may be the far side's; the sensor saw this one.
            normals[i, axis] = -closest[i, 3 + axis] if facing < 0 else closest[i, 3 + axis]
    return misfit / len(points), heights, normals
