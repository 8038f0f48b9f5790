"""From the network's surface back to the cluster's frame, joined with what was measured."""

import numpy as np
import torch

from pointmac_ros.completion.admission import Sighting
from pointmac_ros.completion.cluster import AdaptationState
from pointmac_ros.completion.result import Completion, Status
from pointmac_ros.geometry.arrays import Floats, Ints, lengths, unit
from pointmac_ros.geometry.boxes import Box, fit_box, rough_box
from pointmac_ros.geometry.frames import ObjectFrame
from pointmac_ros.geometry.neighbours import nearest

# Both in object sizes.
_GAP = 0.04  # an inferred point nearer than this to a measured one adds nothing
_WORST_FIT = 0.1  # the mean distance from the measured points to the predicted surface


def restore(
    measured: Sighting, frame: ObjectFrame, surface: Floats, steps: int, state: AdaptationState
) -> Completion | None:
    """The completed object, or None if the surface does not fit what was measured.

    `surface` (M, 7) is in `frame`: position, normal and uncertainty.
    """
    if not np.isfinite(surface).all():
        return None
    predicted, normals, uncertainty = surface[:, :3], surface[:, 3:6], surface[:, 6]
    local = frame.to_local(measured.points)
    closest = _nearest(local, predicted)
    misfit = local - predicted[closest]
    if lengths(misfit).mean() > _WORST_FIT:
        return None
    if measured.plane is not None:
        predicted = _above(predicted, frame.plane_to_local(measured.plane), local)
    missing = lengths(predicted - local[_nearest(predicted, local)]) > _GAP

    points = np.concatenate([measured.points, frame.to_world(predicted[missing])])
    measured_normals = _facing_sensor(normals[closest] @ frame.rotation.T, measured)
    # The scan's scatter about the smooth predicted surface stands for the sensor's noise.
    noise = np.median(np.abs((misfit * normals[closest]).sum(1)))
    return Completion(
        points=points,
        observed=np.arange(len(points)) < len(local),
        normals=np.concatenate([measured_normals, normals[missing] @ frame.rotation.T]),
        uncertainty=np.r_[np.full(len(local), noise), uncertainty[missing]] * frame.size,
        box=fit_box(points, frame, upright=measured.up is not None),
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


def _nearest(queries: Floats, points: Floats) -> Ints:
    return nearest(torch.from_numpy(queries)[None], torch.from_numpy(points)[None])[0].numpy()


def _above(predicted: Floats, plane: Floats, measured: Floats) -> Floats:
    """Lift points onto the support, or onto the lowest measured point if that lies deeper."""
    floor = min(-plane[3], (measured @ plane[:3]).min())
    return predicted + np.outer(np.maximum(floor - predicted @ plane[:3], 0), plane[:3])


def _facing_sensor(normals: Floats, measured: Sighting) -> Floats:
    """On a thin wall the nearest prediction may be the far side's; the sensor saw this one."""
    if measured.origins is None:
        return normals
    towards = (normals * (measured.origins - measured.points)).sum(1, keepdims=True)
    return np.where(towards < 0, -normals, normals)
