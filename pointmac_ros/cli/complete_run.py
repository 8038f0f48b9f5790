"""One run of `pointmac complete`: where each output goes, and that none harms an input."""

import argparse
import importlib
import logging
from functools import cached_property
from pathlib import Path

from pointmac_ros.atomic import drafting
from pointmac_ros.cli.complete_report import print_advice, print_objects, print_summary, view_of
from pointmac_ros.errors import InputError, one_line
from pointmac_ros.files.completing import FileCompleter
from pointmac_ros.files.destinations import require_apart, require_vacant
from pointmac_ros.files.folders import BAG_SUFFIXES, is_bag, plan
from pointmac_ros.files.job import Job
from pointmac_ros.files.progress import with_progress
from pointmac_ros.files.report import Report
from pointmac_ros.files.writing import WRITERS

log = logging.getLogger(__name__)

SOME_FAILED = 3  # argparse exits with 2


class Run:
    def __init__(self, arguments: argparse.Namespace, job: Job) -> None:
        self._arguments, self._job = arguments, job
        self._source: Path = arguments.source
        self._is_folder = self._source.is_dir() and not is_bag(self._source)
        self._suffix = f".{arguments.format or 'pcd'}"
        self._picture = arguments.picture if isinstance(arguments.picture, Path) else None
        self._plan, self._others = plan(self._source, self._suffix) if self._is_folder else ({}, 0)
        also = map(Path, filter(None, (arguments.params_file, job.parameters.get("checkpoint"))))
        self._inputs = [*(self._plan or [self._source]), *also]

    def complete(self) -> int:
        output = self._checked_output()
        self._check_extras()
        report = self._folder(output) if self._is_folder else self._one(self._source, output)
        if report.richest and not self._source.is_dir() and not is_bag(self._source):
            print_objects(report.richest.objects)
        print_advice(report, self._job)
        print_summary(report, output)
        if self._picture and self._draw(self._picture, report):
            print(f"Wrote {self._picture}")
        if self._arguments.show and report.richest:
            from pointmac_ros.files.viewer import show

            show(*view_of(report.richest))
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
                except (OSError, ImportError):  # a full disk would fail all the others too
                    raise
                except Exception as error:
                    named = isinstance(error, InputError)
                    log.error("%s", error if named else f"{source}: {one_line(error)}")
                    total.failures += 1
            if not total.frames:
                raise InputError(f"nothing in {self._source} could be completed")
        return total

    def _one(self, source: Path, target: Path) -> Report:
        if is_bag(source):
            from pointmac_ros.files.bags.completing import complete_bag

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

        objects = report.richest.objects if report.richest else ()
        for item in with_progress(objects, "meshes"):
            write_mesh(self._beside(target, f".object{item.id}.ply"), item.completion, unit)

    def _draw(self, path: Path, report: Report) -> bool:
        from pointmac_ros.files.picture import write_picture

        if report.richest:
            write_picture(path, *view_of(report.richest))
        else:
            log.warning("There is no object to draw, so %s was not written", path.name)
        return report.richest is not None

    def _beside(self, target: Path, ending: str) -> Path:
        path = target.with_name((target.name if target.is_dir() else target.stem) + ending)
        if not self._is_folder:  # whose outputs all go into a new folder
            require_apart(path, self._inputs)
        return path
