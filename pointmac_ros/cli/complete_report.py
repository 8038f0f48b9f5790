"""What `pointmac complete` says and shows of its results."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from pointmac_ros.cli.tables import centimetres, print_table
from pointmac_ros.completion.result import Status
from pointmac_ros.files.report import Completed, Report
from pointmac_ros.files.writing import stored_records
from pointmac_ros.geometry.arrays import Floats
from pointmac_ros.messages.records import Records, vectors
from pointmac_ros.pipeline.frame import FrameObject
from pointmac_ros.pipeline.settings import Settings


def print_objects(objects: Sequence[FrameObject]) -> None:
    rows = [["object", "status", "measured", "inferred", "box (cm)", "uncertainty"]]
    for item in objects:
        result = item.completion
        inferred = result.uncertainty[~result.observed]
        counts = map(str, (result.observed.sum(), len(inferred)))
        doubt = f"{1000 * inferred.mean():.1f} mm" if len(inferred) else "-"
        rows.append(
            [str(item.id), str(result.status), *counts, centimetres(result.box.size), doubt]
        )
    print_table(rows)


def print_summary(report: Report, output: Path, settings: Settings) -> None:
    scene = "" if settings.input == "raw" else "; a whole scene needs --raw"
    causes = {
        Status.TOO_FEW_POINTS: f"under {settings.min_points} distinct points",
        Status.TOO_LARGE: f"over {settings.max_size:g} m long; check --units{scene}",
        Status.POOR_FIT: f"not one object, or like none that the model knows{scene}",
        Status.OUT_OF_TIME: "the budget ran out",
    }
    for status, cause in causes.items():
        if count := report.statuses[status]:
            print(f"{count} kept as measured ({status}): {cause}")
    counts = f"{report.statuses[Status.COMPLETED]} of {report.statuses.total()} objects completed"
    scans = f" in {report.frames} scans" if report.frames > 1 else ""
    failed = f"; {report.failures} failed, as said above" if report.failures else ""
    print(f"Wrote {output}: {counts}{scans}{failed}")


def view_of(completed: Completed) -> tuple[Records, Floats, Floats]:
    """Its points, the sensor and up, as the picture and the viewer take them."""
    from pointmac_ros.files.picture import apparent_up

    frame, records = completed.frame, stored_records(completed.objects)
    up = apparent_up(frame.up, (item.support for item in completed.objects), vectors(records))
    return records, np.zeros(3) if frame.sensor_origin is None else frame.sensor_origin, up
