"""Cloud files through the node's reader and pipeline, each as a scene of its own."""

import time
from dataclasses import replace
from pathlib import Path

from pointmac_ros.errors import InputError
from pointmac_ros.files.framing import frame_from, table_labels
from pointmac_ros.files.guessing import WITNESSES, is_open, with_guesses
from pointmac_ros.files.job import Job
from pointmac_ros.files.progress import with_progress
from pointmac_ros.files.reading import read_scan
from pointmac_ros.files.report import Completed, Report
from pointmac_ros.files.scan import Scan, naming
from pointmac_ros.files.units import METRES_IN
from pointmac_ros.files.writing import stored_records, write_cloud
from pointmac_ros.pipeline.clustering import is_valid
from pointmac_ros.pipeline.frame import Frame
from pointmac_ros.pipeline.pipeline import Pipeline
from pointmac_ros.pipeline.settings import Settings


class FileCompleter:
    def __init__(self, job: Job) -> None:
        self._job, self._warm = job, False
        self._pipeline = Pipeline(
            job.settings(), lambda results, count: with_progress(results, "objects", count)
        )

    def complete(self, source: Path, target: Path) -> tuple[Report, float]:
        """Writes `target`. Also returns the metres in the file's unit."""
        report, scan = Report(), read_scan(source, self._job.layout)
        unit = METRES_IN[self._job.units or scan.units]
        self._warm_up()  # only now, so that a bad file is refused at once
        with naming(source):
            job = self._job_for(scan, unit)
            settings = replace(job.settings(), tracking=False)  # so an object's id is its label
            frame = frame_from(
                scan, unit, job.placement, settings, lambda text: report.warn(f"{source}: {text}")
            )
            del scan
            table = [] if "ignore_labels" in job.parameters else table_labels(frame)
            ignored = (*settings.ignore_labels, *table)
            self._pipeline.settings = replace(settings, ignore_labels=ignored)
            objects = self._pipeline.process(frame, time.monotonic(), streamed=False).objects
            if not objects:
                raise InputError(_explain_nothing(frame, settings))
        sensor = None if frame.sensor_origin is None else frame.sensor_origin / unit
        write_cloud(target, stored_records(objects, unit), sensor)
        report.add(Completed(frame, objects, settings))
        return report, unit

    def _warm_up(self) -> None:
        if not self._warm:
            self._pipeline.warm_up()
            self._warm = True

    def _job_for(self, scan: Scan, unit: float) -> Job:
        job = self._job
        if not is_open(job, labelled="label" in (scan.records.dtype.names or ())):
            return job
        sample = scan.records[[*"xyz"]][:: len(scan.records) // WITNESSES + 1]
        plain = replace(job.settings(), input="labels")
        glance = frame_from(
            replace(scan, records=sample), unit, job.placement, plain, lambda _: None
        )
        return with_guesses(job, glance)


def _explain_nothing(frame: Frame, settings: Settings) -> str:
    if not is_valid(frame.points).any():
        return "it holds no finite point other than 0, 0, 0"
    if frame.sources is None:
        return "every point has an ignored label, or lies outside the workspace"
    return (
        f"no object was found with --cluster-gap {settings.cluster_gap:g} and --support-clearance "
        f"{settings.support_clearance:g}; a sparse scan needs a wider gap, and check --units"
    )
