"""Cloud files through the node's reader and pipeline, each as a scene of its own."""

import time
from dataclasses import replace
from pathlib import Path

from pointmac_ros.errors import InputError
from pointmac_ros.files.framing import frame_from, table_labels
from pointmac_ros.files.job import Job
from pointmac_ros.files.reading import read_scan
from pointmac_ros.files.report import Completed, Report
from pointmac_ros.files.scan import naming
from pointmac_ros.files.units import METRES_IN
from pointmac_ros.files.writing import stored_records, write_cloud
from pointmac_ros.pipeline.clustering import is_valid
from pointmac_ros.pipeline.frame import Frame
from pointmac_ros.pipeline.pipeline import Pipeline


class FileCompleter:
    def __init__(self, job: Job) -> None:
        # Without tracking, an object's id is its label.
        self._job, self._settings = job, replace(job.settings(), tracking=False)
        self._pipeline, self._warm = Pipeline(self._settings), False

    def complete(self, source: Path, target: Path) -> tuple[Report, float]:
        """Writes `target`. Also returns the metres in the file's unit."""
        job, report, scan = self._job, Report(), read_scan(source, self._job.layout)
        unit = METRES_IN[job.units or scan.units]
        if not self._warm:  # only now, so that a bad file is refused at once
            self._pipeline.warm_up()
            self._warm = True
        with naming(source):
            frame = frame_from(
                scan, unit, job.placement, self._settings, lambda t: report.warn(f"{source}: {t}")
            )
            del scan
            self._pipeline.settings = replace(self._settings, ignore_labels=self._ignored(frame))
            if not (objects := self._pipeline.process(frame, time.monotonic()).objects):
                raise InputError(self._explain_nothing(frame))
        sensor = None if frame.sensor_origin is None else frame.sensor_origin / unit
        write_cloud(target, stored_records(objects, unit), sensor)
        report.add(Completed(frame, objects))
        return report, unit

    def _ignored(self, frame: Frame) -> tuple[int, ...]:
        table = [] if "ignore_labels" in self._job.parameters else table_labels(frame)
        return (*self._settings.ignore_labels, *table)

    def _explain_nothing(self, frame: Frame) -> str:
        if not is_valid(frame.points).any():
            return "it holds no finite point other than 0, 0, 0"
        if frame.sources is None:
            return "every point has an ignored label, or lies outside the workspace"
        return (
            f"no object was found with a cluster gap of {self._settings.cluster_gap:g} m; "
            "a LiDAR needs about --cluster-gap 0.5 --support-clearance 0.2"
        )
