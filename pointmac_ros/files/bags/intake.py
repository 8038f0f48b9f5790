"""A bag's messages into frames, as the node's subscriptions gather them, but dropping none."""

from collections import deque
from collections.abc import Sequence
from typing import Any

from rosbags.interfaces import Connection
from rosbags.rosbag2 import Reader
from rosbags.typesys.store import Typestore

from pointmac_ros.errors import InputError
from pointmac_ros.files.bags.storage import Entry, entries
from pointmac_ros.files.bags.types import decoder_for
from pointmac_ros.messages.bursts import Burst
from pointmac_ros.messages.geometry import seconds_of
from pointmac_ros.messages.pointcloud2 import view_cloud
from pointmac_ros.messages.topics import type_name
from pointmac_ros.pipeline.settings import INPUTS, Settings
from pointmac_ros.pipeline.tracking.tracker import JUMP_BACK

_QUEUE = 30  # a segmenter may answer a second after the camera


class Intake:
    def __init__(self, reader: Reader, store: Typestore, settings: Settings) -> None:
        self._roles, self._slop = INPUTS[settings.input], settings.pairing_ms / 1000 + 1e-9
        found = {role: _connections(reader.connections, settings, role) for role in self._roles}
        self.topics = [connections[0].topic for connections in found.values()]
        self._inlets = {c.id: (role, decoder_for(c, store)) for role in found for c in found[role]}
        self._burst = Burst(self._slop) if settings.input == "cluster_clouds" else None
        self._queues: list[deque[Any]] = [deque(maxlen=_QUEUE), deque(maxlen=_QUEUE)]
        self._counts, self._pairs, self._last_gap = [0, 0], 0, 0.0
        self._info = self._first_info(reader, found.get("camera_info", []))

    def add(self, entry: Entry) -> Sequence[Any]:
        """The frame that this message completes, if any. Raises `InputError` if it is malformed."""
        connection, time, data = entry
        if connection.id not in self._inlets:
            return []
        role, decode = self._inlets[connection.id]
        message = decode(data)
        if role == "camera_info":
            self._info = [message]
            return []
        if self._burst:
            view_cloud(message)  # so that a malformed cloud does not cost the others of its frame
            return self._burst.add(message, time / 1e9)
        if len(self._roles) == 1:
            return [message]
        pair = self._paired(self._roles.index(role), message)
        return pair and [*pair, *self._info]

    def ended_by(self, time: float) -> Sequence[Any]:
        """The frame that a pause until then has ended, if any."""
        return self._burst.poll(time / 1e9) if self._burst else []

    def explain_unpaired(self) -> str:
        """Empty if every message of the first topic met a partner."""
        if not (lonely := self._counts[0] - self._pairs):
            return ""
        return (
            f"{lonely} of {self._counts[0]} messages on {self.topics[0]} have no partner among "
            f"{self._counts[1]} on {self.topics[1]}; the last were {self._last_gap:.6g} s apart, "
            f"and pairing_ms is {1000 * self._slop:.0f}"
        )

    def _paired(self, side: int, message: Any) -> list[Any]:
        """With the other topic's nearest stamp, as message_filters does."""
        stamp, own, other = _stamp(message), self._queues[side], self._queues[1 - side]
        if own and stamp < _stamp(own[-1]) - JUMP_BACK:
            own.clear()
        self._counts[side] += 1
        gap, index = min(
            ((abs(_stamp(m) - stamp), index) for index, m in enumerate(other)), default=(0, None)
        )
        if index is None or gap > self._slop:
            own.append(message)
            self._last_gap = gap or self._last_gap
            return []
        partner = other[index]
        del other[index]
        self._pairs += 1
        return [partner, message] if side else [message, partner]

    def _first_info(self, reader: Reader, connections: list[Connection]) -> list[Any]:
        """Some drivers send it once, and it may be recorded after the first images."""
        for connection, _, data in entries(reader, connections):
            try:
                return [self._inlets[connection.id][1](data)]
            except InputError:
                continue  # reported when its turn comes
        if connections:
            raise InputError(f"no message on {connections[0].topic} can be read")
        return []


def _connections(every: Sequence[Connection], settings: Settings, role: str) -> list[Connection]:
    """Those of the topic that the role names or, by default, of the only one that fits."""
    kind, name = type_name(settings.input, role), getattr(settings, role).lstrip("/")
    others = {getattr(settings, r).lstrip("/") for r in INPUTS[settings.input] if r != role}
    fitting = [c for c in every if c.msgtype == kind and c.msgcount]
    fitting = [c for c in fitting if c.topic.lstrip("/") not in others]
    topics = sorted({c.topic for c in fitting})
    if named := [c for c in fitting if c.topic.lstrip("/") == name]:
        return named
    if name == role and len(topics) == 1:
        return fitting
    if not topics:
        held = ", ".join(sorted({f"{c.topic} ({c.msgtype})" for c in every if c.msgcount})[:12])
        raise InputError(
            f"the input {settings.input} needs a {kind} for {role}, "
            f"and it holds {held or 'nothing'}"
        )
    option = "--topic " if role == INPUTS[settings.input][0] else f"-p {role}:="
    raise InputError(
        f"it has no {kind} on /{name}; choose one with {option}TOPIC from {', '.join(topics)}"
    )


def _stamp(message: Any) -> float:
    return seconds_of(message.header.stamp)
