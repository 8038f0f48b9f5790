"""One run of `pointmac complete`: where each output goes, and what it says of them."""

import argparse
import errno
import importlib
import logging
from collections.abc import Iterable, Sequence
from functools import cached_property
from pathlib import Path

import numpy as np

from pointmac_ros.atomic import drafting
from pointmac_ros.cli.tables import centimetres, millimetres, print_table
from pointmac_ros.completion.limits import MOST_POINTS
from pointmac_ros.completion.result import Status
from pointmac_ros.errors import InputError, in_options, one_line, printable, raise_if_interrupted
from pointmac_ros.files.destinations import require_apart, require_vacant
from pointmac_ros.files.folders import BAG_SUFFIXES, is_bag, plan
from pointmac_ros.files.job import Job
from pointmac_ros.files.report import Completed, Report
from pointmac_ros.files.scenes import FileCompleter
from pointmac_ros.formats.clouds import WRITERS
from pointmac_ros.formats.records import Records, vectors
from pointmac_ros.geometry.arrays import Floats
from pointmac_ros.messages.records import stored_records
from pointmac_ros.pipeline.frame import FrameObject, Source
from pointmac_ros.progress import with_progress

log = logging.getLogger(__name__)

_MOST_DRAWN = 300_000
_NO_ROOM = errno.ENOSPC, errno.EDQUOT, errno.EROFS
SOME_FAILED = 3  # argparse exits with 2


class Run:
    def __init__(self, arguments: argparse.Namespace, job: Job) -> None:
        self._arguments, self._job = arguments, job
        self._source: Path = arguments.source
        self._is_folder = self._source.is_dir() and not is_bag(self._source)
        self._suffix = f".{arguments.format or 'pcd'}"
        self._picture = arguments.picture if isinstance(arguments.picture, Path) else None
        self._plan, self._others = plan(self._source, self._suffix) if self._is_folder else ({}, 0)
        also = map(
            Path,
            filter(
                None,
                (
                    arguments.params_file,
                    *map(job.parameters.get, ("checkpoint", "parts")),
                    job.mask,
                    job.camera,
                ),
            ),
        )
        self._inputs = [*(self._plan or [self._source]), *also]

    def complete(self) -> int:
        output = self._checked_output()
        self._check_extras()
        report = self._folder(output) if self._is_folder else self._one(self._source, output)
        if report.fullest and not self._source.is_dir() and not is_bag(self._source):
            print_objects(report.fullest.objects)
        print_advice(report, self._job)
        print_summary(report, output)
        if self._picture and self._draw(self._picture, report):
            print(f"Wrote {self._picture}")
        if self._arguments.show and report.fullest:
            from pointmac_ros.files.viewer import show

            show(*view_of(report.fullest))
        return SOME_FAILED if report.failures else 0

    def _checked_output(self) -> Path:
        output: Path = self._arguments.output
        whole = self._is_folder or is_bag(self._source)
        if not whole and output.is_dir():
            output /= self._source.stem + self._suffix
        require_apart(output, self._inputs)
        suffix = output.suffix.lower()
        if not whole:
            if suffix not in WRITERS or (self._arguments.format and suffix != self._suffix):
                wanted = self._suffix if self._arguments.format else " or ".join(WRITERS)
                raise InputError(f"{output} must end in {wanted}, or be a folder that exists")
            return output
        if suffix in WRITERS or (self._is_folder and suffix in BAG_SUFFIXES):
            kind = "folder" if self._is_folder else "bag"
            raise InputError(f"a {kind} gives a {kind}, so its output cannot be {output}")
        require_vacant(output)
        return output.resolve() if output.is_dir() else output  # a link's folder, not the link

    def _check_extras(self) -> None:
        """Before any work, so that an hour of it does not end in a refusal."""
        arguments = self._arguments
        if self._picture:
            if self._picture.suffix.lower() != ".png" or self._picture.is_dir():
                raise InputError(f"--picture must name a .png file, not {self._picture}")
            require_apart(self._picture, self._inputs)
        if self._is_folder and (arguments.camera or arguments.mask):
            raise InputError("--camera and --mask are for one depth image, not for a folder")
        if arguments.meshes and is_bag(self._source):
            raise InputError("--meshes is for files; a bag gets each object's points and box")
        for wanted, module in ((arguments.picture, "picture"), (arguments.meshes, "meshes")):
            if wanted:
                importlib.import_module(f"pointmac_ros.files.{module}")
        if arguments.show:
            from pointmac_ros.files.viewer import require_display

            require_display()

    @cached_property
    def _files(self) -> FileCompleter:
        return FileCompleter(self._job)

    def _folder(self, output: Path) -> Report:
        """A bad file costs only itself. The folder appears when all have been tried."""
        total, _ = Report(), self._files  # a wrong checkpoint or device is no fault of any file
        if self._others:
            log.info("Leaving out %d files that are not clouds", self._others)
        with drafting(output) as draft:
            for source, relative in with_progress(self._plan.items(), "files"):
                try:
                    total.include(self._one(source, draft / relative))
                except Exception as error:
                    raise_if_interrupted(error)
                    if isinstance(error, ImportError) or getattr(error, "errno", 0) in _NO_ROOM:
                        raise  # all the others would fail too
                    named = isinstance(error, InputError)
                    log.error(
                        "%s", in_options(str(error)) if named else f"{source}: {one_line(error)}"
                    )
                    total.failures += 1
            if not total.frames:
                raise InputError(f"nothing in {self._source} could be completed")
        return total

    def _one(self, source: Path, target: Path) -> Report:
        if is_bag(source):
            from pointmac_ros.files.bags.playback import complete_bag

            report = complete_bag(source, target, self._job)
        else:
            report, unit = self._files.complete(source, target)
            if self._arguments.meshes:
                self._write_meshes(report, target, unit)
        if self._arguments.picture is True:
            self._draw(self._beside(target, ".png"), report)
        return report

    def _write_meshes(self, report: Report, target: Path, unit: float) -> None:
        from pointmac_ros.files.meshes import write_mesh

        objects = report.fullest.objects if report.fullest else ()
        for item in with_progress(objects, "meshes"):
            write_mesh(self._beside(target, f".object{item.id}.ply"), item.completion, unit)

    def _draw(self, path: Path, report: Report) -> bool:
        from pointmac_ros.files.picture import write_picture

        if report.fullest:
            write_picture(path, *view_of(report.fullest))
        else:
            log.warning("There is no object to draw, so %s was not written", path.name)
        return report.fullest is not None

    def _beside(self, target: Path, ending: str) -> Path:
        path = target.with_name((target.name if target.is_dir() else target.stem) + ending)
        if not self._is_folder:  # whose outputs all go into a new folder
            require_apart(path, self._inputs)
        return path


def print_objects(objects: Sequence[FrameObject]) -> None:
    rows = [["object", "status", "measured", "inferred", "box (cm)", "uncertainty"]]
    for item in objects:
        result = item.completion
        counts = map(str, (result.observed.sum(), (~result.observed).sum()))
        uncertainty = "-" if result.observed.all() else millimetres(result.mean_uncertainty)
        uncertainty += ", mostly a guess" * result.is_guess
        rows.append(
            [str(item.id), str(result.status), *counts, centimetres(result.box.size), uncertainty]
        )
    if any(item.part for item in objects):
        names = ["part", *(printable(item.part.name) if item.part else "-" for item in objects)]
        rows = [[*row, name] for row, name in zip(rows, names, strict=True)]
    print_table(rows)


def print_advice(report: Report, job: Job) -> None:
    """Why objects were not completed, and which options would improve the others."""
    if not report.fullest:
        print("No object was found")
        return
    frame, objects, _ = report.fullest
    whole = frame.sources == {1: Source()}
    fewest = _either(limits.min_points for limits in report.limits)
    longest = _either(limits.max_size for limits in report.limits)
    units = "; if it is in millimetres, give --units mm" * (whole and not job.units)
    causes = {
        Status.TOO_FEW_POINTS: f"under {fewest} distinct points",
        Status.TOO_LARGE: f"over {longest} m long or {MOST_POINTS} points{units}",
        Status.POOR_FIT: "not one object, or like none that the model knows",
        Status.OUT_OF_TIME: "the budget ran out",
    }
    for status, cause in causes.items():
        if count := report.statuses[status]:
            print(f"{count} kept as measured ({status}): {cause}")
    if whole and "input" not in job.parameters:
        print("With no labels it was taken as one object; for a whole scene give --raw")
    if report.statuses[Status.COMPLETED]:
        if frame.up is None and all(item.cluster.support_plane is None for item in objects):
            print("Up is unknown; --up, as in --up z, improves the result")
        if frame.sensor_is_assumed:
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
    up = apparent_up(
        frame.up, (item.cluster.support_plane for item in completed.objects), vectors(records)
    )
    return records, np.zeros(3) if frame.sensor_origin is None else frame.sensor_origin, up


def _either(values: Iterable[float]) -> str:
    return " or ".join(f"{value:g}" for value in sorted(set(values)))
