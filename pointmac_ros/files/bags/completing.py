"""A bag through the node's reader and pipeline, a message at a time."""

import logging
import math
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from rosbags.rosbag2 import Reader as BagReader
from rosbags.typesys.store import Typestore

from pointmac_ros.errors import InputError, one_line
from pointmac_ros.files.bags.intake import Intake
from pointmac_ros.files.bags.outputs import Outputs
from pointmac_ros.files.bags.storage import Copy, DamagedBagError, copying, entries, opened
from pointmac_ros.files.bags.transforms import RecordedTransforms
from pointmac_ros.files.bags.types import standard_store
from pointmac_ros.files.guessing import is_open, with_guesses
from pointmac_ros.files.job import Job
from pointmac_ros.files.progress import with_progress
from pointmac_ros.files.report import Completed, Report
from pointmac_ros.files.scan import Layout, naming
from pointmac_ros.messages.answers import Answer
from pointmac_ros.messages.hints import Lookup, with_hints
from pointmac_ros.messages.inputs import Reader
from pointmac_ros.messages.pointcloud2 import view_cloud
from pointmac_ros.messages.records import LABEL_FIELDS, vectors
from pointmac_ros.pipeline.clustering import is_valid
from pointmac_ros.pipeline.frame import Frame
from pointmac_ros.pipeline.pipeline import Pipeline

log = logging.getLogger(__name__)

# REP 105's names. Odometry comes first, since a map may jump.
_FIXED_FRAMES = ("odom", "map", "world")
_LEVEL_FRAMES = (*_FIXED_FRAMES, "base_footprint", "base_link")


def complete_bag(source: Path, target: Path, job: Job) -> Report:
    """Write `target`: every message of `source`, and the node's topics."""
    with naming(source):
        if job.units not in (None, "m") or job.layout != Layout():
            raise InputError("--units, --columns and --label-field are for files, not bags")
        store = standard_store()
        # Transforms are read ahead, and an MCAP file with no chunks has one position a reader.
        with (
            opened(source) as reader,
            opened(source) as ahead,
            copying(source, reader, target, store) as copy,
        ):
            return _Playback(reader, ahead, copy, store, job).run()


class _Playback:
    def __init__(
        self, reader: BagReader, ahead: BagReader, copy: Copy, store: Typestore, job: Job
    ) -> None:
        self._reader, self._copy, self._job, self._report = reader, copy, job, Report()
        self._first_failure = ""
        self._intake = Intake(reader, store, job.settings())
        self._outputs = Outputs(copy, store, job.node, reader.connections)
        self._transforms = RecordedTransforms(ahead, store, self._report.warn)
        self._frames = self._usual_frames()
        self._settings = job.settings(**self._frames)
        self._may_guess = is_open(job, labelled=False)
        if self._settings.publish_detections:
            self._outputs.add_detections(self._report.warn)
        log.info("Reading %s", ", ".join(self._intake.topics))
        self._pipeline = Pipeline(self._settings)
        self._pipeline.warm_up()

    def run(self) -> Report:
        reader, intake, kept, last = self._reader, self._intake, 0, 0
        every = entries(reader, reader.connections)
        for entry in with_progress(every, "messages", reader.message_count):
            connection, recorded, _ = entry
            self._answer(intake.ended_by(recorded), last)
            self._copy.keep(entry)
            kept, last = kept + 1, recorded
            try:
                messages = intake.add(entry)
            except InputError as error:
                self._fail(connection.topic, recorded, error)
            else:
                self._answer(messages, recorded)
        self._answer(intake.ended_by(math.inf), last)
        if kept < reader.message_count:
            raise InputError(
                f"it lists {reader.message_count} messages, but only {kept} can be read; "
                "`ros2 bag reindex` mends metadata.yaml, and `mcap recover` an MCAP file's index"
            )
        self._check_frames()
        return self._report

    def _usual_frames(self) -> dict[str, str]:
        names, chosen = self._transforms.first_names(), {}
        for setting, usual in (("gravity_frame", _LEVEL_FRAMES), ("fixed_frame", _FIXED_FRAMES)):
            known = [name for name in usual if name in names]
            if known and setting not in self._job.parameters:
                chosen[setting] = known[0]
                log.info("Taking %s from the bag's tf as %s", known[0], setting)
        return chosen

    def _answer(self, messages: Sequence[Any], recorded: int) -> None:
        """Whatever goes wrong costs this frame, which is marked failed, and no other."""
        if not messages:
            return
        header, types, start = messages[0].header, self._outputs.types, time.monotonic()
        try:
            lookup = self._transforms.into(header, recorded)
            if self._may_guess:
                self._guess(messages[0], lookup)
            settings, lookup = self._job.placement.applied_to(self._settings, lookup)
            frame = Reader(settings, header, lookup, self._report.warn).read(messages)
            objects = self._pipeline.process(frame, start).objects
        except DamagedBagError:
            raise
        except Exception as error:
            self._fail(self._intake.topics[0], recorded, error)
            failed = types.CompletedObjects.FAILED
            answer = Answer(header, state=failed, detail=one_line(error), types=types)
        else:
            answer = Answer(header, objects, time.monotonic() - start, types=types)
            self._report.add(Completed(frame, objects, settings))
        self._outputs.write(answer, recorded)

    def _guess(self, cloud: Any, lookup: Lookup) -> None:
        """From the first cloud that has points, for the whole bag."""
        records = view_cloud(cloud)
        with np.errstate(invalid="ignore"):  # drivers send signalling NaNs
            points = vectors(records)
        self._may_guess = not is_valid(points).any()
        labelled = any(name in LABEL_FIELDS for name in records.dtype.names or ())
        if is_open(self._job, labelled):
            hints = self._job.placement.applied_to(self._settings, lookup)
            self._job = with_guesses(self._job, with_hints(Frame(points), cloud.header, *hints))
            self._pipeline.settings = self._settings = self._job.settings(**self._frames)

    def _fail(self, topic: str, recorded: int, error: Exception) -> None:
        seconds = (recorded - self._reader.start_time) / 1e9
        text = f"{topic} at {seconds:.3f} s: {one_line(error)}"
        self._first_failure = self._first_failure or text
        self._report.failures += 1
        self._report.warn(text)

    def _check_frames(self) -> None:
        unpaired = self._intake.explain_unpaired()
        if not self._report.frames:
            cause = self._first_failure or unpaired or "its topics hold no messages"
            raise InputError(f"no frame could be completed; {cause}")
        if unpaired:
            log.warning("%s", unpaired)
