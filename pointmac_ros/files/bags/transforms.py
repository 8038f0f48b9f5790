"""A bag's own tf, read a little ahead of the frame in hand, as the node would wait for it."""

import bisect
from collections.abc import Iterable
from contextlib import suppress
from itertools import islice
from operator import attrgetter
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from rosbags.interfaces import Connection
from rosbags.rosbag2 import Reader
from rosbags.typesys.store import Typestore
from scipy.spatial.transform import Rotation, Slerp

from pointmac_ros.errors import InputError, input_log
from pointmac_ros.files.bags.storage import Entry, entries, opened
from pointmac_ros.files.bags.types import decoder_for
from pointmac_ros.geometry.poses import Pose
from pointmac_ros.messages.geometry import seconds_of
from pointmac_ros.messages.transforms import NoTransformError, Transforms
from pointmac_ros.pipeline.frame import jumped_back

_LOOKAHEAD, _STRIDE = 2 * 10**9, 5 * 10**7  # nanoseconds of recording
_MOST_EARLY_STATICS = 1000
_MEMORY = 15.0  # seconds; tf2 keeps 10, and a bag is also read ahead
_MOST_SAMPLES = 30_000  # for a frame: 2 kHz, or stamps that stand still
_STAMP = attrgetter("stamp")


class RecordedTransforms(Transforms):
    def __init__(self, reader: Reader, store: Typestore, earlier: Iterable[Path]) -> None:
        """`earlier` are the parts of a split recording that come before this one."""
        self._tree, self.recorded = FrameTree(), 0
        """When the frame in hand was recorded."""
        for path in earlier:
            self._read_statics(path, store)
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

    def forget(self) -> None:
        self._tree.forget_motion()

    def find(self, source: str, header: Any, wait: bool) -> Pose:
        for until in range(self.recorded, self.recorded + (_LOOKAHEAD if wait else 1), _STRIDE):
            if self._read_until(until) or until == self.recorded:
                pose = self._tree.between(source, header.frame_id, seconds_of(header.stamp))
                if pose:
                    return pose
        raise NoTransformError("the bag's tf does not join them at the frame's stamp")

    def _read_statics(self, path: Path, store: Typestore) -> None:
        """rosbag2 records a latched message once, in the first part."""
        with (
            suppress(InputError),
            opened(path) as reader,
        ):  # a damaged part is named in its own turn
            static = _named(reader.connections, "tf_static")
            self._decoders = {c.id: decoder_for(c, store) for c in static}
            for entry in islice(entries(reader, static), _MOST_EARLY_STATICS):
                self._take(entry)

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
            input_log.warning(f"left out a message on {connection.topic}: {error}")
            return
        for transform in transforms:
            try:
                self._tree.add(transform, connection.topic.endswith("_static"))
            except InputError as error:
                input_log.warning(f"left out a transform on {connection.topic}: {error}")


def _named(connections: Iterable[Connection], name: str) -> list[Connection]:
    """The global topic or, failing that, those in a robot's namespace."""
    found = [
        c
        for c in connections
        if c.msgtype == "tf2_msgs/msg/TFMessage" and c.topic.rpartition("/")[2] == name
    ]
    return [c for c in found if c.topic.lstrip("/") == name] or found


class _Sample(NamedTuple):
    stamp: float
    parent: str
    numbers: tuple[float, ...]
    """A translation and a quaternion."""

    def pose(self) -> Pose:
        return Pose.of(np.array(self.numbers[:3]), np.array(self.numbers[3:]))


class FrameTree:
    """Like tf2, it interpolates and never extrapolates."""

    def __init__(self) -> None:
        self.names: set[str] = set()
        self._static: dict[str, _Sample] = {}
        self._moving: dict[str, list[_Sample]] = {}

    def add(self, transform: Any, static: bool) -> None:
        """Takes a TransformStamped."""
        child, parent = transform.child_frame_id.lstrip("/"), transform.header.frame_id.lstrip("/")
        shift, turn = transform.transform.translation, transform.transform.rotation
        numbers = shift.x, shift.y, shift.z, turn.x, turn.y, turn.z, turn.w
        if (
            not all(abs(n) < 1e9 for n in numbers)
            or abs(sum(n * n for n in numbers[3:]) - 1) > 0.01
        ):
            raise InputError(f"the transform of {child!r} is not finite, or not a rotation")
        sample = _Sample(seconds_of(transform.header.stamp), parent, numbers)
        self.names.update((child, parent))
        if static:
            self._static[child] = sample
            return
        history = self._moving.setdefault(child, [])
        if history and jumped_back(history[0].stamp, sample.stamp):
            history.clear()
        bisect.insort(history, sample, key=_STAMP)
        expired = bisect.bisect_left(history, history[-1].stamp - _MEMORY, key=_STAMP)
        del history[: max(expired, len(history) - _MOST_SAMPLES)]

    def forget_motion(self) -> None:
        self._moving.clear()

    def between(self, source: str, target: str, stamp: float) -> Pose | None:
        """From `source`'s coordinates to `target`'s. A stamp of 0 asks for the newest."""
        ours, theirs = (self._ancestors(name.lstrip("/"), stamp) for name in (source, target))
        common = next((name for name in ours if name in theirs), None)
        return None if common is None else theirs[common].inverse() @ ours[common]

    def _ancestors(self, name: str, stamp: float) -> dict[str, Pose]:
        """The pose of the frame in itself and in each frame above it, as far as that is known."""
        found = {name: Pose()}
        while (link := self._link(name, stamp)) and link.parent not in found:
            found[link.parent], name = link.pose() @ found[name], link.parent
        return found

    def _link(self, child: str, stamp: float) -> _Sample | None:
        if not (history := self._moving.get(child)):
            return self._static.get(child)
        if not stamp:
            return history[-1]
        if not history[0].stamp <= stamp <= history[-1].stamp:
            return None
        index = bisect.bisect_right(history, stamp, key=_STAMP)
        before = history[index - 1]
        if before.stamp == stamp or (after := history[index]).parent != before.parent:
            return before
        share = (stamp - before.stamp) / (after.stamp - before.stamp)
        both = np.array([before.numbers, after.numbers])
        turn = Slerp([0, 1], Rotation.from_quat(both[:, 3:]))(share).as_quat()
        return _Sample(stamp, before.parent, (*np.dot([1 - share, share], both[:, :3]), *turn))
