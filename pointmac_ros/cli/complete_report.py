"""What `pointmac complete` says and shows of its results."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from pointmac_ros.cli.tables import centimetres, print_table
from pointmac_ros.completion.limits import MOST_POINTS
from pointmac_ros.completion.result import Status
from pointmac_ros.files.job import Job
from pointmac_ros.files.report import Completed, Report
from pointmac_ros.files.writing import stored_records
from pointmac_ros.geometry.arrays import Floats
from pointmac_ros.messages.records import Records, vectors
from pointmac_ros.pipeline.frame import FrameObject

_MOST_DRAWN = 300_000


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


def print_advice(report: Report, job: Job) -> None:
    """Why objects were not completed, and which options would improve the others."""
    if not report.richest:
        print("No object was found")
        return
    frame, objects, _ = report.richest
    fewest = _either(limits.min_points for limits in report.limits)
    longest = _either(limits.max_size for limits in report.limits)
    units = "; if it is in millimetres, give --units mm" * (frame.labels is None and not job.units)
    causes = {
        Status.TOO_FEW_POINTS: f"under {fewest} distinct points",
        Status.TOO_LARGE: f"over {longest} m long or {MOST_POINTS} points{units}",
        Status.POOR_FIT: "not one object, or like none that the model knows",
        Status.OUT_OF_TIME: "the budget ran out",
    }
    for status, cause in causes.items():
        if count := report.statuses[status]:
            print(f"{count} kept as measured ({status}): {cause}")
    if frame.labels is None and "input" not in job.parameters:
        print("With no labels it was taken as one object; for a whole scene give --raw")
    if report.statuses[Status.COMPLETED]:
        if frame.up is None and all(item.support is None for item in objects):
            print("Up is unknown; --up, as in --up z, improves the result")
        if frame.sensor_origin is None and frame.origin_may_be_sensor:
            print("Unless the sensor was at 0,0,0, give --sensor X,Y,Z or --sensor unknown")


def print_summary(report: Report, output: Path) -> None:
    counts = f"{report.statuses[Status.COMPLETED]} of {report.statuses.total()} objects completed"
    scans = f" in {report.frames} scans" if report.frames > 1 else ""
    failed = f"; {report.failures} failed, as said above" if report.failures else ""
    print(f"Wrote {output}: {counts}{scans}{failed}")


def view_of(completed: Completed) -> tuple[Records, Floats, Floats]:
    """Its points, the sensor and up, as the picture and the viewer take them."""
    from pointmac_ros.files.picture import apparent_up

    frame, records = completed.frame, stored_records(completed.objects)
    records = records[:: len(records) // _MOST_DRAWN + 1]
    up = apparent_up(frame.up, (item.support for item in completed.objects), vectors(records))
    return records, frame.viewpoint, up


def _either(values: Iterable[float]) -> str:
    return " or ".join(f"{value:g}" for value in sorted(set(values)))
