"""A bag's own tf, read a little ahead of the frame in hand, as the node would wait for it."""

from collections.abc import Iterable
from functools import cache
from itertools import islice
from typing import Any

from rosbags.interfaces import Connection
from rosbags.rosbag2 import Reader
from rosbags.typesys.store import Typestore

from pointmac_ros.errors import InputError
from pointmac_ros.files.bags.storage import Entry, entries
from pointmac_ros.files.bags.tree import FrameTree
from pointmac_ros.files.bags.types import decoder_for
from pointmac_ros.geometry.poses import Pose
from pointmac_ros.messages.detections import Warn
from pointmac_ros.messages.geometry import seconds_of
from pointmac_ros.messages.hints import Lookup
from pointmac_ros.pipeline.tracking.tracker import JUMP_BACK

_LOOKAHEAD, _STRIDE = 2 * 10**9, 5 * 10**7  # nanoseconds of recording
_MOST_EARLY_STATICS = 1000


class RecordedTransforms:
    def __init__(self, reader: Reader, store: Typestore, warn: Warn) -> None:
        self._warn, self._tree, self._stamp = warn, FrameTree(), 0.0
        static, moving = (_named(reader.connections, name) for name in ("tf_static", "tf"))
        self._decoders = {c.id: decoder_for(c, store) for c in (*static, *moving)}
        # A latched message may be recorded after the first frames. Of several, the first holds.
        for entry in reversed(list(islice(entries(reader, static), _MOST_EARLY_STATICS))):
            self._take(entry)
        self._entries = entries(reader, [*static, *moving])
        self._next = next(self._entries, None)

    def first_names(self) -> set[str]:
        """The static frames, and those that move at the start."""
        if self._next:
            self._read_until(self._next[1] + _LOOKAHEAD)
        return self._tree.names

    def into(self, header: Any, recorded: int) -> Lookup:
        """A transform that cannot be had is None, with a warning."""
        previous, self._stamp = self._stamp, seconds_of(header.stamp)
        if self._stamp < previous - JUMP_BACK:
            self._tree.forget_motion()
        return cache(lambda source: self._find(source, header, recorded))

    def _find(self, source: str, header: Any, recorded: int) -> Pose | None:
        for until in range(recorded, recorded + _LOOKAHEAD, _STRIDE):
            if self._read_until(until) or until == recorded:
                pose = self._tree.between(source, header.frame_id, seconds_of(header.stamp))
                if pose:
                    return pose
        self._warn(
            f"completing without a transform from {source!r} to {header.frame_id!r}, and skipping "
            "what needs it: the bag's tf does not join them at the frame's stamp"
        )
        return None

    def _read_until(self, time: int) -> bool:
        """Whether there was anything new."""
        first = self._next
        while self._next and self._next[1] <= time:
            self._take(self._next)
            self._next = next(self._entries, None)
        return self._next is not first

    def _take(self, entry: Entry) -> None:
        connection, _, data = entry
        try:
            transforms = self._decoders[connection.id](data).transforms
        except InputError as error:
            self._warn(f"left out a message on {connection.topic}: {error}")
            return
        for transform in transforms:
            try:
                self._tree.add(transform, connection.topic.endswith("_static"))
            except InputError as error:
                self._warn(f"left out a transform on {connection.topic}: {error}")


def _named(connections: Iterable[Connection], name: str) -> list[Connection]:
    """The global topic or, failing that, those in a robot's namespace."""
    found = [
        c
        for c in connections
        if c.msgtype == "tf2_msgs/msg/TFMessage" and c.topic.rpartition("/")[2] == name
    ]
    return [c for c in found if c.topic.lstrip("/") == name] or found
