"""From a cluster to the network's input. Training and inference both come through here."""

from collections.abc import Sequence

import numpy as np
import torch

from pointmac_ros.completion.cluster import Cluster
from pointmac_ros.geometry.arrays import Floats, as_columns, cross, lengths, unit
from pointmac_ros.geometry.clouds import span, transformed
from pointmac_ros.geometry.compiling import kernel
from pointmac_ros.geometry.object_frame import ObjectFrame
from pointmac_ros.geometry.outliers import before_gap, has_neighbours, off_support
from pointmac_ros.geometry.sampling import farthest_columns, subsample, voxel_downsample
from pointmac_ros.model.batch import CROP_REACH, CROP_SIDE, REFERENCE_POINTS, Scans

Scan = tuple[Floats, ...]
"""One object's rows of `Scans`."""

# In object sizes.
_FARTHEST_PLANE = 3.0  # a plane beyond that says nothing about the shape
_SUREST = 1e-3  # of a reference, since 0 means that there is none
CLEARANCE = 0.03  # within which a point may be the support's
_SAME_SURFACE = 0.15  # between a ray's end and a point of the object

_TICKS = CROP_REACH * (2 * (np.arange(CROP_SIDE) + 0.5) / CROP_SIDE - 1)
_CELLS = np.stack([*np.meshgrid(_TICKS, _TICKS), np.zeros((CROP_SIDE, CROP_SIDE))], -1)
_NO_REFERENCE = np.zeros((REFERENCE_POINTS, 7))
_NO_CROP = np.zeros((CROP_SIDE**2, 3)), np.zeros((4, 3))


def clean(cluster: Cluster, limit: int) -> Cluster:
    """Drop the outliers of a finite cluster that has points, and downsample it to `limit`."""
    body = cluster.where(before_gap(cluster.points))
    if (plane := support_to_strip(body)) is not None:
        clearance = CLEARANCE * 2 * span(subsample(body.points, 1024))
        kept = off_support(body.points, plane, clearance, reach=2)
        body = body.where(kept) if kept.any() else body
    local = body.object_frame().to_local(body.points)
    rows = voxel_downsample(local, limit)
    return body.take(rows[has_neighbours(local.take(rows, axis=0), local)])


def support_to_strip(cluster: Cluster) -> Floats | None:
    """A frame's clusters are clean already."""
    return cluster.support_plane if cluster.free_space is None else None


def sample_evenly(cluster: Cluster, count: int) -> Cluster:
    """Exactly `count` points in farthest-point order, going round again if there are too few."""
    local = cluster.object_frame().to_local(cluster.points)
    order = farthest_columns(as_columns(local), min(count, len(local)), False)
    return cluster.take(order[np.arange(count) % len(order)])


def normalise(
    samples: Sequence[Cluster], frame: ObjectFrame | None = None
) -> tuple[Scans, list[ObjectFrame]]:
    """A batch from the results of `sample_evenly`, and the frame that each was put in.

    That is each one's own, unless a benchmark prescribes a `frame`.
    """
    frames = [frame or sample.object_frame() for sample in samples]
    columns = zip(*map(scan_of, samples, frames), strict=True)
    return Scans(*(torch.from_numpy(np.array(column, np.float32)) for column in columns)), frames


def scan_of(sample: Cluster, frame: ObjectFrame) -> Scan:
    points = frame.to_local(sample.points)
    rays, plane, log_range = np.zeros_like(points), np.zeros(4), 0.0
    if sample.sensor_origin is not None:
        rays = points - frame.to_local(sample.viewpoints)
        log_range = np.log(min(max(lengths(rays).mean(), 1), 50) / 4)
    if sample.support_plane is not None:
        plane = frame.plane_to_local(sample.support_plane).clip(-_FARTHEST_PLANE, _FARTHEST_PLANE)
    # A short scan is padded by repeating it, so its first point recurs once each time round.
    rounds = (points == points[0]).all(1).sum()
    hints = sample.vertical, sample.sensor_origin, sample.support_plane
    log_size = np.log(min(max(frame.size, 0.02), 12) / 0.35)
    features = np.array(
        [*(hint is not None for hint in hints), log_size, log_range, np.log(rounds)]
    )
    crop = _crop(sample, frame, points)
    return points, unit(rays), plane, features, *crop, _reference(sample, frame)


def _reference(sample: Cluster, frame: ObjectFrame) -> Floats:
    if sample.reference is None:
        return _NO_REFERENCE
    rows = np.resize(sample.reference, (REFERENCE_POINTS, 7))
    normals, uncertainty = transformed(rows[:, 3:6], frame.rotation), rows[:, 6] / frame.size
    return np.c_[frame.to_local(rows[:, :3]), normals, uncertainty.clip(_SUREST)]


def _crop(sample: Cluster, frame: ObjectFrame, points: Floats) -> tuple[Floats, Floats]:
    """The frame as a small camera would see it that looks from the sensor at the object."""
    if sample.free_space is None:
        return _NO_CROP
    ray = -frame.to_local(sample.free_space.origin)
    if (distance := float(lengths(ray))) < 1:
        return _NO_CROP
    right = unit(cross(forward := ray / distance, np.array([1e-6, 0, 1])))
    view = np.array([right, cross(forward, right), forward, forward / distance])
    gaps = sample.free_space.gaps(frame.to_world(_CELLS.reshape(-1, 3) @ view[:3])) / frame.size
    crop, confirmed = _sort_cells(gaps, points @ view.T, distance)
    # A sparse LiDAR leaves most cells empty, and the network has only met dense frames.
    return (crop, view) if confirmed > len(points) / 8 else _NO_CROP


@kernel
def _sort_cells(gaps: Floats, seen: Floats, distance: float) -> tuple[Floats, int]:
    """The crop, and how many of the object's points lie at the end of their cell's ray."""
    crop, confirmed = np.zeros((len(gaps), 3)), 0
    for cell, gap in enumerate(gaps):
        if not np.isnan(gap):
            aside = _TICKS[cell % CROP_SIDE] ** 2 + _TICKS[cell // CROP_SIDE] ** 2
            crop[cell, 0], crop[cell, 2] = gap / np.sqrt(1 + aside / distance**2), 1
    for i in range(len(seen)):
        scale = CROP_SIDE / 2 / CROP_REACH / (1 + seen[i, 3])
        column, row = scale * seen[i, 0] + CROP_SIDE / 2, scale * seen[i, 1] + CROP_SIDE / 2
        if 0 <= column < CROP_SIDE and 0 <= row < CROP_SIDE:
            cell = int(row) * CROP_SIDE + int(column)
            if abs(crop[cell, 0] - seen[i, 2]) < _SAME_SURFACE and not np.isnan(gaps[cell]):
                crop[cell, 1], crop[cell, 2], confirmed = 1, 0, confirmed + 1
    return crop, confirmed
