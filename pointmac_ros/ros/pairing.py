"""Matching the messages of two topics by their stamps."""

from collections.abc import Callable
from typing import Any

from pointmac_ros.messages.geometry import seconds_of
from pointmac_ros.pipeline.settings import Settings
from pointmac_ros.pipeline.tracking.tracker import JUMP_BACK
from pointmac_ros.ros.packages import require

_QUEUE = 30  # a segmenter may answer a second after the camera


class Pairing:
    """`deliver` must not raise: the synchroniser would keep its lock for ever."""

    def __init__(self, settings: Settings, deliver: Callable[..., None]) -> None:
        self._library = require("message_filters", f"input {settings.input}")
        self._slop, self._deliver = settings.pairing_ms / 1000 + 1e-9, deliver
        self._stamps = [0.0, 0.0]
        self._start()

    @property
    def lag(self) -> float:
        """Seconds by which the second topic's newest stamp trails the first's."""
        return self._stamps[0] - self._stamps[1]

    def add(self, side: int, message: Any) -> None:
        stamp = seconds_of(message.header.stamp)
        if stamp < self._stamps[side] - JUMP_BACK:  # a full queue would discard every new message
            self._stamps = [0.0, 0.0]
            self._start()
        self._stamps[side] = stamp
        self._inlets[side].signalMessage(message)

    def _start(self) -> None:
        self._inlets = [self._library.SimpleFilter() for _ in range(2)]
        synchroniser = self._library.ApproximateTimeSynchronizer(self._inlets, _QUEUE, self._slop)
        synchroniser.registerCallback(self._deliver)
