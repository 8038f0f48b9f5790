"""A bag through the pipeline, a message at a time, dropping no frame."""

import logging
import math
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from rosbags.rosbag2 import Reader as BagReader
from rosbags.typesys.store import Typestore

from pointmac_ros.errors import InputError, input_log, one_line
from pointmac_ros.files.bags.storage import (
    Copy,
    DamagedBagError,
    Entry,
    copying,
    earlier_parts,
    entries,
    opened,
)
from pointmac_ros.files.bags.topics import RecordedOutputs, connections_for
from pointmac_ros.files.bags.transforms import RecordedTransforms
from pointmac_ros.files.bags.types import decoder_for, standard_store
from pointmac_ros.files.guessing import is_open, with_guesses
from pointmac_ros.files.job import Job
from pointmac_ros.files.report import Completed, Report, throttled_warnings
from pointmac_ros.formats.records import LABEL_FIELDS, vectors
from pointmac_ros.formats.scan import Layout, naming
from pointmac_ros.messages.answers import Answer, answer_frame
from pointmac_ros.messages.assembly import FrameAssembler
from pointmac_ros.messages.inputs import Reader
from pointmac_ros.messages.pointcloud2 import view_cloud
from pointmac_ros.messages.transforms import Lookup, with_transforms
from pointmac_ros.pipeline.frame import Frame
from pointmac_ros.pipeline.pipeline import Pipeline
from pointmac_ros.pipeline.settings import INPUTS
from pointmac_ros.progress import with_progress

log = logging.getLogger(__name__)

# REP 105's names. Odometry comes first, since a map may jump.
_FIXED_FRAMES = ("odom", "map", "world")
_LEVEL_FRAMES = (*_FIXED_FRAMES, "base_footprint", "base_link")


def complete_bag(source: Path, target: Path, job: Job) -> Report:
    """Write `target`: every message of `source`, and the node's topics."""
    with naming(source), throttled_warnings():
        if job.units not in (None, "m") or job.layout != Layout() or job.camera or job.mask:
            raise InputError(
                "--units, --columns, --label-field, --mask and --camera are for files, not bags"
            )
        store = standard_store()
        # Transforms are read ahead, and an MCAP file with no chunks has one position a reader.
        with (
            opened(source) as reader,
            opened(source) as ahead,
            copying(source, reader, target, store) as copy,
        ):
            transforms = RecordedTransforms(ahead, store, earlier_parts(source))
            return _Playback(reader, transforms, copy, store, job).run()


class _Playback:
    def __init__(
        self,
        reader: BagReader,
        transforms: RecordedTransforms,
        copy: Copy,
        store: Typestore,
        job: Job,
    ) -> None:
        self._reader, self._transforms, self._copy, self._job = reader, transforms, copy, job
        self._report, self._first_failure, settings = Report(), "", job.settings()
        found = {
            role: connections_for(reader.connections, settings, role)
            for role in INPUTS[settings.input]
        }
        self._topics = [connections[0].topic for connections in found.values()]
        self._inlets = {c.id: (role, decoder_for(c, store)) for role in found for c in found[role]}
        self._assembler = FrameAssembler(settings, transforms.forget)
        if "camera_info" in found:
            self._assembler.info = self._first_message(found["camera_info"])
        self._outputs = RecordedOutputs(copy, store, job.node, reader.connections, settings)
        self._frames = self._usual_frames()
        self._settings, self._may_guess = job.settings(**self._frames), is_open(job, labelled=False)
        log.info("Reading %s", ", ".join(self._topics))
        self._pipeline = Pipeline(self._settings)
        if settings.budget_ms:
            self._pipeline.warm_up()

    def run(self) -> Report:
        reader, kept, last = self._reader, 0, 0
        for entry in with_progress(
            entries(reader, reader.connections), "messages", reader.message_count
        ):
            self._answer(self._assembler.poll(entry[1] / 1e9), last)
            self._copy.keep(entry)
            kept, last = kept + 1, entry[1]
            if entry[0].id in self._inlets:
                self._take(entry)
        self._answer(self._assembler.poll(math.inf), last)
        self._pipeline.close()
        if kept < reader.message_count:
            raise InputError(
                f"it lists {reader.message_count} messages, but only {kept} can be read; "
                "`ros2 bag reindex` mends metadata.yaml, and `mcap recover` an MCAP file's index"
            )
        if not self._report.frames:
            cause = self._first_failure or self._unpaired() or "its topics hold no messages"
            raise InputError(f"no frame could be completed; {cause}")
        if unpaired := self._unpaired():
            log.warning("%s", unpaired)
        return self._report

    def _take(self, entry: Entry) -> None:
        connection, recorded, data = entry
        (role, decode), message = self._inlets[connection.id], None
        try:
            messages = self._assembler.add(role, message := decode(data), recorded / 1e9)
        except InputError as error:
            self._fail(connection.topic, recorded, error)
            if message and role == self._assembler.roles[0]:
                self._outputs.write(Answer.failed(message.header, error), recorded)
        else:
            self._answer(messages, recorded)

    def _answer(self, messages: Sequence[Any], recorded: int) -> None:
        if not messages:
            return
        self._transforms.recorded = recorded
        lookup = Lookup(self._transforms, messages[0].header)
        if self._may_guess:
            self._guess(messages[0], lookup)
        reader = Reader(self._settings, lookup, self._topics[0], self._job.placement.applied_to)
        answer = answer_frame(
            messages, reader.read, self._pipeline, self._settings, time.monotonic()
        )
        if isinstance(answer.error, DamagedBagError):
            raise answer.error
        if answer.error:
            self._fail(self._topics[0], recorded, answer.error)
        elif answer.frame:
            self._report.add(Completed(answer.frame, answer.objects, self._settings))
        self._outputs.write(answer, recorded)

    def _first_message(self, connections: list[Any]) -> Any:
        """Some drivers send camera_info once, and it may be recorded after the first images."""
        for connection, _, data in entries(self._reader, connections):
            with suppress(InputError):  # reported when its turn comes
                return self._inlets[connection.id][1](data)
        raise InputError(f"no message on {connections[0].topic} can be read")

    def _usual_frames(self) -> dict[str, str]:
        names, chosen = self._transforms.first_names(), {}
        for setting, usual in (("gravity_frame", _LEVEL_FRAMES), ("fixed_frame", _FIXED_FRAMES)):
            known = [name for name in usual if name in names]
            if known and setting not in self._job.parameters:
                chosen[setting] = known[0]
                log.info("Taking %s from the bag's tf as %s", known[0], setting)
        return chosen

    def _guess(self, cloud: Any, lookup: Lookup) -> None:
        """From the first cloud that has points, for the whole bag."""
        records = view_cloud(cloud)
        frame = Frame.of_points(vectors(records))
        self._may_guess = not frame.size
        if is_open(self._job, any(name in LABEL_FIELDS for name in records.dtype.names or ())):
            frame = self._job.placement.applied_to(with_transforms(frame, self._settings, lookup))
            self._job = with_guesses(self._job, frame)
            self._settings = self._job.settings(**self._frames)

    def _fail(self, topic: str, recorded: int, error: Exception) -> None:
        text = f"{topic} at {(recorded - self._reader.start_time) / 1e9:.3f} s: {one_line(error)}"
        self._first_failure = self._first_failure or text
        self._report.failures += 1
        input_log.warning(text)

    def _unpaired(self) -> str:
        """Empty if every message of the first topic met a partner."""
        (first, second), assembler = self._assembler.counts, self._assembler
        if len(self._topics) == 1 or first == assembler.frames:
            return ""
        return (
            f"{first - assembler.frames} of {first} messages on {self._topics[0]} have no partner "
            f"among {second} on {self._topics[1]}; the last were {abs(assembler.lag):.6g} s apart, "
            f"and pairing_ms is {self._settings.pairing_ms:g}"
        )
