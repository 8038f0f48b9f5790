"""What a scan shows about the options that were left out. Each guess is said aloud."""

import logging
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from pointmac_ros.errors import InputError
from pointmac_ros.files.job import Job
from pointmac_ros.geometry.arrays import Floats, lengths
from pointmac_ros.geometry.planes import heights
from pointmac_ros.geometry.thinning import spread_out
from pointmac_ros.messages.hints import doubt_about_units
from pointmac_ros.pipeline.clustering import groups_of, is_valid
from pointmac_ros.pipeline.frame import Frame
from pointmac_ros.pipeline.segmentation.raw import segment

log = logging.getLogger(__name__)

WITNESSES = 400_000  # more than a VGA camera's pixels, so that its surfaces stay joined
# As in config/mobile_lidar.yaml.
_LIDAR = {"cluster_gap": 0.5, "support_clearance": 0.2, "min_points": 20, "max_size": 7.0}
_LIDAR_REACH = 4.0, 100.0  # metres from a sweep's middle that hold nine points in ten
_LEAST_ON_TABLE, _LEAST_STANDING = 0.35, 0.05  # shares of the points
_LEAST_HEIGHT = 0.08  # metres; what is lower may be a bump on one object


def is_open(job: Job, labelled: bool) -> bool:
    """Whether anything is left to guess."""
    return job.parameters.get("input", "labels" if labelled else "raw") == "raw"


def with_guesses(job: Job, frame: Frame) -> Job:
    """The job for this unsegmented frame. In doubt, a cloud stays one object."""
    points = spread_out(frame.points[is_valid(frame.points)], WITNESSES)
    if not len(points):
        return job
    frame, guess, options = replace(frame, points=points, labels=None), job, []
    if "input" not in job.parameters:
        guess, options = _given(guess, {"input": "raw"}), ["--raw"]
    reach = np.quantile(lengths(points - np.median(points, axis=0)), 0.9)
    if wide := bool(_LIDAR_REACH[0] < reach < _LIDAR_REACH[1]):
        if not {"cluster_gap", "support_clearance"} & job.parameters.keys():
            guess = _given(guess, _LIDAR)
            options += [f"-p {k}:={v:g}" for k, v in _LIDAR.items() if k not in job.parameters]
        if frame.up is None and points[:, 2].std() < 0.5 * points[:, :2].std(0).min():
            frame = replace(frame, up=np.array([0.0, 0, 1]))
            guess = replace(guess, placement=replace(job.placement, up=frame.up))
            options += ["--up z"]
    if "input" not in job.parameters:
        # A lorry is as wide as a yard, so a sweep must be longer than any object.
        fits = lengths(np.ptp(points, axis=0)) < job.settings().max_size
        if (wide and (fits or doubt_about_units(frame))) or not _is_scene(frame, guess, wide):
            return job
    if options:
        other = "" if "input" in job.parameters else "; --input labels takes it as one object"
        kind = "a LiDAR's sweep" if wide else "a whole scene"
        log.info("This looks like %s, so adding %s%s", kind, " ".join(options), other)
    return guess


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
    if not support.any() or _spread(found.points[support]) < 2 * _spread(largest):
        return False
    shares = support.mean() > _LEAST_ON_TABLE and standing.mean() > _LEAST_STANDING
    return wide or bool(shares and levels[standing].max() > _LEAST_HEIGHT)


def _spread(points: Floats) -> float:
    return float(np.sqrt(points.var(0).sum()))
