"""Segmenting a raw cloud: find the table or the ground, and cluster what stands on it."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from pointmac_ros.errors import InputError
from pointmac_ros.geometry.arrays import Floats, Ints, Mask, lengths
from pointmac_ros.geometry.components import connected
from pointmac_ros.geometry.hulls import COMPASS
from pointmac_ros.geometry.planes import dominant_plane, heights, plane_through
from pointmac_ros.geometry.sampling import subsample
from pointmac_ros.pipeline.filters import in_workspace, off_robot
from pointmac_ros.pipeline.frame import BACKGROUND, Frame
from pointmac_ros.pipeline.segmentation.labelling import with_groups
from pointmac_ros.pipeline.settings import Settings

_SAMPLES = 8192
_CANDIDATES = 3  # planes to choose among: a wall, the floor and a table, say
_WARP = 0.005  # of the range


def segment(frame: Frame, settings: Settings) -> Frame:
    points, sensor = frame.points, frame.sensor_origin
    inside = np.flatnonzero(
        in_workspace(points, frame, settings) & off_robot(points, frame, settings)
    )
    labels, support = np.full(len(points), BACKGROUND), None
    if len(inside) >= settings.min_points:
        sample = subsample(points[inside], _SAMPLES)
        support = _support(sample, np.zeros(3) if sensor is None else sensor, frame.up, settings)
        labels[inside] = _standing(points[inside], support, settings, settings.cluster_gap)
        if sensor is not None:
            labels[_is_warp(points, labels, support, sensor, settings)] = BACKGROUND
    return with_groups(replace(frame, support=support), labels, settings.min_points)


def _support(sample: Floats, sensor: Floats, up: Floats | None, settings: Settings) -> Floats:
    """Of the largest planes, the one that most stands on."""
    planes = list(_candidates(sample, up, settings.support_clearance))
    planes = [-plane if up is None and heights(sensor, plane) < 0 else plane for plane in planes]
    if not planes:
        advice = "gravity_frame, or a workspace" if up is None else "a workspace"
        raise InputError(f"it shows no table or ground; set {advice} round the one that you mean")

    on = np.abs([heights(sample, plane) for plane in planes]) < settings.support_clearance

    def score(index: int) -> float:
        # The other planes are left out, or the table would count as standing on the wall.
        points = sample[on[index] | ~on.any(0)]
        load = _standing(points, planes[index], settings, 2 * settings.cluster_gap, hidden_foot=0)
        return float((1 + np.sum(load >= 0)) * np.sqrt(on[index].sum()))

    return planes[max(range(len(planes)), key=score)]


def _candidates(sample: Floats, up: Floats | None, clearance: float) -> Iterator[Floats]:
    rest = sample
    for _ in range(_CANDIDATES):
        if (found := dominant_plane(rest, up)) is None:
            break
        yield (plane := _refined(found[0], sample, clearance))
        rest = rest[np.abs(heights(rest, plane)) > found[1]]
    if up is not None and rest is sample:  # in a corridor, a LiDAR sees little but walls
        lowest = sample[np.argsort(sample @ up)[: len(sample) // 10]]
        if found := dominant_plane(lowest, up):
            yield found[0]


def _refined(plane: Floats, points: Floats, clearance: float) -> Floats:
    """RANSAC's tolerance suits the whole scene, and takes in the feet of the objects."""
    for tolerance in (2 * clearance, clearance, clearance / 2):
        members = points[np.abs(heights(points, plane)) < tolerance]
        if len(members) > 8:
            plane = plane_through(members, plane[:3])
    return plane


def _is_warp(
    points: Floats, labels: Ints, plane: Floats, sensor: Floats, settings: Settings
) -> Mask:
    """Clusters that rise no more than a far part of the support seems to, by the sensor's warp."""
    members = labels != BACKGROUND
    allowed = settings.support_clearance + _WARP * lengths(points[members] - sensor)
    excess = np.bincount(labels[members], heights(points[members], plane) - allowed)
    return np.isin(labels, np.flatnonzero(excess < 0))


def _standing(
    points: Floats, plane: Floats, settings: Settings, gap: float, hidden_foot: float = 4
) -> Ints:
    """Labels for the clusters that come near the plane, within its outline.

    A cluster's foot may be hidden, up to `hidden_foot` times its RMS radius.
    """
    levels, labels = heights(points, plane), np.full(len(points), BACKGROUND)
    above = np.flatnonzero(levels > settings.support_clearance)
    flat = points[np.abs(levels) <= settings.support_clearance]
    if not len(above) or not len(flat):
        return labels
    groups = connected(points[above], gap)
    counts = np.bincount(groups)
    centres = np.stack([np.bincount(groups, axis) for axis in points[above].T], 1) / counts[:, None]
    spreads = np.sqrt(np.bincount(groups, lengths(points[above] - centres[groups]) ** 2) / counts)
    lowest = np.full(len(counts), np.inf)
    np.minimum.at(lowest, groups, levels[above])
    near = lowest < settings.support_clearance + gap + hidden_foot * spreads
    directions = np.linalg.svd(plane[None, :3])[2][1:].T @ COMPASS
    outline = (subsample(flat, _SAMPLES) @ directions).max(0)
    within = (centres @ directions < outline + spreads[:, None]).all(1)
    labels[above] = np.where((near & within)[groups], groups, BACKGROUND)
    return labels
