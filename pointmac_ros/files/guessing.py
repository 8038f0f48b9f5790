"""What a scan shows about the options that were left out. Each guess is said aloud."""

import logging
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from pointmac_ros.errors import InputError
from pointmac_ros.files.job import Job
from pointmac_ros.geometry.arrays import Floats, lengths
from pointmac_ros.geometry.clouds import span
from pointmac_ros.geometry.planes import dominant_plane, heights
from pointmac_ros.geometry.sampling import subsample
from pointmac_ros.pipeline.clusters import groups_of
from pointmac_ros.pipeline.frame import Frame
from pointmac_ros.pipeline.plausibility import doubt_about_units
from pointmac_ros.pipeline.segmentation.raw import segment

log = logging.getLogger(__name__)

_SAMPLES = 400_000  # more than a VGA camera's pixels, so that its surfaces stay joined
# As in config/mobile_lidar.yaml.
_LIDAR = {"cluster_gap": 0.5, "support_clearance": 0.2, "min_points": 20, "max_size": 7.0}
_LIDAR_REACH = 4.0, 100.0  # metres from a sweep's middle that hold nine points in ten
_LEAST_ON_TABLE, _LEAST_STANDING = 0.35, 0.05  # shares of the points
_LEAST_FLAT = 0.8  # of a label's points
_LEAST_HEIGHT = 0.08  # metres; what is lower may be a bump on one object


def is_open(job: Job, labelled: bool) -> bool:
    """Whether anything is left to guess."""
    return job.parameters.get("input", "labels" if labelled else "raw") == "raw"


def with_guesses(job: Job, frame: Frame) -> Job:
    """The job for this unsegmented frame. In doubt, a cloud stays one object."""
    points = subsample(frame.points, _SAMPLES)
    if not len(points):
        return job
    frame, guess, options = replace(frame, data=points, labels=None), job, []
    if "input" not in job.parameters:
        guess, options = _given(guess, {"input": "raw"}), ["--raw"]
    reach = np.quantile(lengths(points - np.median(points, axis=0)), 0.9)
    spinning = reach > 1 and _has_rings(points)
    if wide := bool(spinning or _LIDAR_REACH[0] < reach < _LIDAR_REACH[1]):
        if not {"cluster_gap", "support_clearance"} & job.parameters.keys():
            guess = _given(guess, _LIDAR)
            options += [f"-p {k}:={v:g}" for k, v in _LIDAR.items() if k not in job.parameters]
        if frame.up is None and (spinning or points[:, 2].std() < 0.5 * points[:, :2].std(0).min()):
            frame = replace(frame, up=np.array([0.0, 0, 1]))
            guess = replace(guess, placement=replace(job.placement, up=frame.up))
            options += ["--up z"]
    if "input" not in job.parameters:
        # With no rings to tell by, only what is larger than any object counts as a sweep.
        fits = not spinning and lengths(np.ptp(points, axis=0)) < job.settings().max_size
        if wide and (fits or doubt_about_units(frame)):
            return job
        if not (spinning or _is_scene(frame, guess, wide)):
            return job
    if options:
        other = "" if "input" in job.parameters else "; --input labels takes it as one object"
        kind = "a LiDAR's sweep" if wide else "a whole scene"
        log.info("This looks like %s, so adding %s%s", kind, " ".join(options), other)
    return guess


def table_labels(frame: Frame) -> list[int]:
    """The labels in the scene's main plane, if the others stand over it.

    With no table in the file, that plane is the face of some flat object.
    """
    if frame.labels is None or frame.sources is not None:
        return []
    points, rows = frame.sample(16_384)
    if (found := dominant_plane(points, frame.up)) is None:
        return []
    labels, near = frame.labels[rows], np.abs(heights(points, found[0])) < 2 * found[1]
    names, owners = np.unique(labels, return_inverse=True)
    flat = names[np.bincount(owners, near) > _LEAST_FLAT * np.bincount(owners)]
    on = np.isin(labels, flat)
    if on.sum() < 3 or on.all():
        return []
    table, rest = points[on], points[~on]
    axes = np.linalg.svd(table - table.mean(0), full_matrices=False)[2][:2].T
    over = (rest @ axes >= (table @ axes).min(0)) & (rest @ axes <= (table @ axes).max(0))
    if over.all(1).mean() < 0.25:
        return []
    log.info(
        "Taking labels %s as the table or floor; --ignore-labels overrides that", flat.tolist()
    )
    return flat.tolist()


def _has_rings(points: Floats) -> bool:
    """A spinning LiDAR's returns lie at a few elevations, all round its origin."""
    x, y, z = subsample(points, 8192).T
    elevations = np.unique(np.round(np.degrees(np.arctan2(z, np.hypot(x, y))) * 10))
    bearings = np.unique(np.floor(np.arctan2(y, x) * 4 / np.pi))
    return bool(
        len(x) > 2000 and len(bearings) > 5 and 3 < len(elevations) < np.ptp(elevations) / 2
    )


def _given(job: Job, parameters: Mapping[str, object]) -> Job:
    return replace(job, parameters={**parameters, **job.parameters})


def _is_scene(frame: Frame, job: Job, wide: bool) -> bool:
    """Things stand on a plane much larger than they are. A chair's back on its seat does not."""
    settings = job.settings()
    try:
        found = segment(frame, settings)
    except InputError:
        return False
    if not found.sources or found.labels is None or found.support is None:
        return False
    levels, standing = heights(found.points, found.support), np.isin(found.labels, [*found.sources])
    support = np.abs(levels) < settings.support_clearance
    objects = found.points[standing]
    largest = objects[max(groups_of(found.labels[standing], "objects").values(), key=len)]
    if not support.any() or span(found.points[support]) < 2 * span(largest):
        return False
    shares = support.mean() > _LEAST_ON_TABLE and standing.mean() > _LEAST_STANDING
    return wide or bool(shares and levels[standing].max() > _LEAST_HEIGHT)
