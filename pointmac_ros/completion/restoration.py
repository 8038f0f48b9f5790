"""From the network's surface back to the cluster's frame, joined with what was measured."""

import numpy as np

from pointmac_ros.completion.admission import Sighting
from pointmac_ros.completion.cluster import AdaptationState
from pointmac_ros.completion.gaps import Sampler, fill_gaps
from pointmac_ros.completion.limits import Limits
from pointmac_ros.completion.result import Completion, Status
from pointmac_ros.geometry.arrays import Floats, lengths, unit
from pointmac_ros.geometry.boxes import Box, box_along, fit_box, lengthwise, rough_box
from pointmac_ros.geometry.frames import ObjectFrame
from pointmac_ros.geometry.neighbours import nearest_rows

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
    predicted, normals = surface[:, :3], surface[:, 3:6]
    local = frame.to_local(measured.points)
    closest = nearest_rows(local, predicted)
    misfit = local - predicted[closest]
    if lengths(misfit).mean() > _WORST_FIT:
        return None
    plane = None if measured.plane is None else frame.plane_to_local(measured.plane)
    inferred = fill_gaps(sample, local, plane, limits)

    points = np.concatenate([measured.points, frame.to_world(inferred[:, :3])])
    measured_normals = _facing_sensor(normals[closest] @ frame.rotation.T, measured)
    # The scan's scatter about the smooth predicted surface stands for the sensor's noise.
    noise = np.median(np.abs((misfit * normals[closest]).sum(1)))
    observed = np.arange(len(points)) < len(local)
    axes = fit_box(points, frame, upright=measured.up is not None).rotation
    return Completion(
        points=points,
        observed=observed,
        normals=np.concatenate([measured_normals, inferred[:, 3:6] @ frame.rotation.T]),
        uncertainty=np.r_[np.full(len(local), noise), inferred[:, 6]] * frame.size,
        box=lengthwise(box_along(axes, points, observed)),
        status=Status.COMPLETED,
        steps=steps,
        state=state,
    )


def as_measured(
    sighting: Sighting, status: Status, steps: int, state: AdaptationState | None
) -> Completion:
    """The answer for a cluster that was not completed. Its normals only point the right way."""
    points = sighting.points.copy()
    box, normals = Box(np.zeros(3), np.eye(3), np.zeros(3)), np.zeros_like(points)
    if len(points):
        box = rough_box(points, sighting.up)
        normals = unit(
            points - box.center if sighting.origins is None else sighting.origins - points
        )
        normals[lengths(normals) == 0] = box.rotation[:, 2]
    count = len(points)
    return Completion(
        points, np.ones(count, bool), normals, np.zeros(count), box, status, steps, state
    )


def _facing_sensor(normals: Floats, measured: Sighting) -> Floats:
    """On a thin wall the nearest prediction may be the far side's; the sensor saw this one."""
    if measured.origins is None:
        return normals
    towards = (normals * (measured.origins - measured.points)).sum(1, keepdims=True)
    return np.where(towards < 0, -normals, normals)
