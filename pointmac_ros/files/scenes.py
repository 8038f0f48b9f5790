"""Files through the pipeline, each as a scene of its own."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from pointmac_ros.completion.cluster import checked_direction
from pointmac_ros.errors import InputError, input_log
from pointmac_ros.files.depth_images import read_depth_frame
from pointmac_ros.files.guessing import is_open, table_labels, with_guesses
from pointmac_ros.files.job import Job, Placement
from pointmac_ros.files.report import Completed, Report, throttled_warnings
from pointmac_ros.formats import images
from pointmac_ros.formats.clouds import read_scan, write_cloud
from pointmac_ros.formats.records import vectors
from pointmac_ros.formats.scan import Scan, naming
from pointmac_ros.formats.units import METRES_IN
from pointmac_ros.messages.records import frame_of, stored_records
from pointmac_ros.pipeline.frame import Frame
from pointmac_ros.pipeline.pipeline import Pipeline
from pointmac_ros.pipeline.settings import Settings
from pointmac_ros.progress import with_progress

_INPUTS = ("labels", "colours", "raw")


class FileCompleter:
    def __init__(self, job: Job) -> None:
        self._job = job
        self._pipeline = Pipeline(
            job.settings(), lambda results, count: with_progress(results, "objects", count)
        )

    def complete(self, source: Path, target: Path) -> tuple[Report, float]:
        """Writes `target`. Also returns the metres in its unit."""
        job, report, unit, viewpoint = self._job, Report(), 1.0, None
        with throttled_warnings(f"{source}: "):
            if job.camera or job.mask or source.suffix.lower() in images.SUFFIXES:
                frame = _depth_frame(source, job)
            else:
                scan = read_scan(source, job.layout)
                unit, viewpoint = METRES_IN[job.units or scan.units], scan.viewpoint
                with naming(source):
                    job, frame = cloud_frame(scan, unit, job)
                del scan
            settings = replace(job.settings(), tracking=False)  # so an object's id is its label
            if settings.workspace_frame:
                input_log.warning("a file has no transforms, so what needs them is skipped")
                frame = replace(frame, to_workspace=None)
            with naming(source):
                if not (objects := self._pipeline.complete(frame, settings=settings)):
                    raise InputError(_explain_nothing(frame, settings))
        sensor = (
            None
            if frame.sensor_is_assumed or frame.sensor_origin is None
            else frame.sensor_origin / unit
        )
        write_cloud(target, Scan(stored_records(objects, unit), sensor, viewpoint=viewpoint))
        report.add(Completed(frame, objects, settings))
        return report, unit


def cloud_frame(scan: Scan, unit: float, job: Job) -> tuple[Job, Frame]:
    """The job with what the scan suggests for it, and the scan's frame, in metres."""
    if (kind := job.settings().input) not in _INPUTS:
        raise InputError(f"the input {kind} needs a bag; a cloud file is {' or '.join(_INPUTS)}")
    records, labelled = scan.records, "label" in (scan.records.dtype.names or ())
    if labelled and kind == "labels" and len(records) and np.isnan(records["label"]).all():
        raise InputError("its label field is empty; remove it, or give --raw")
    if unit != 1:
        records = records.copy()
        for axis in "xyz":
            records[axis] *= unit

    def placed(frame: Frame) -> Frame:
        stored = Placement(scan.up, scan.sensor_origin)
        return job.placement.applied_to(stored.applied_to(frame, unit), unit)

    if is_open(job, labelled):
        job = with_guesses(job, placed(Frame.of_points(vectors(records))))
    frame = placed(frame_of(records, job.settings()))
    if scan.support is not None and frame.labels is not None:
        plane = checked_direction("support_plane", scan.support * [1, 1, 1, unit], 4)
        frame = replace(frame, support=plane)
    if "ignore_labels" not in job.parameters and (table := table_labels(frame)):
        job = replace(job, parameters={**job.parameters, "ignore_labels": [-1, *table]})
    return job, frame


def _depth_frame(source: Path, job: Job) -> Frame:
    if not job.camera:
        raise InputError(f"{source} is taken as a depth image, which needs --camera")
    unit = METRES_IN[job.units] if job.units else None
    frame = read_depth_frame(source, job.mask, job.camera, unit, job.settings())
    return Placement(job.placement.up).applied_to(frame)


def _explain_nothing(frame: Frame, settings: Settings) -> str:
    if not len(frame.points):
        return "it holds no finite point other than 0, 0, 0"
    if frame.labels is not None and settings.input != "colours":
        return "every point has an ignored label, or lies outside the workspace"
    return (
        f"no object was found with --cluster-gap {settings.cluster_gap:g} and --support-clearance "
        f"{settings.support_clearance:g}; a sparse scan needs a wider gap, and check --units"
    )
