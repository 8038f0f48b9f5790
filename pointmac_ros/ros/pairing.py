"""Matching the messages of two topics by their stamps."""

import bisect
from collections.abc import Callable
from typing import Any

from pointmac_ros.messages.geometry import seconds_of
from pointmac_ros.pipeline.settings import Settings
from pointmac_ros.pipeline.tracking.tracker import JUMP_BACK
from pointmac_ros.ros.packages import require

_QUEUE = 30  # a segmenter may answer a second after the camera


class Pairing:
    """Each message of the first topic is delivered in a pair, or counted by `count_unpaired`.

    `deliver` must not raise: the synchroniser would keep its lock for ever.
    """

    def __init__(
        self,
        settings: Settings,
        deliver: Callable[..., None],
        count_unpaired: Callable[[int], None],
    ) -> None:
        self._library = require("message_filters", f"input {settings.input}")
        self._slop, self._deliver = settings.pairing_ms / 1000 + 1e-9, deliver
        self._count_unpaired = count_unpaired
        self._waiting: list[float] = []
        """The first topic's stamps, in order. The synchroniser drops messages without a word."""
        self.start_afresh()

    @property
    def lag(self) -> float:
        """Seconds by which the second topic's newest stamp trails the first's."""
        return self._stamps[0] - self._stamps[1]

    def add(self, side: int, message: Any) -> None:
        stamp = seconds_of(message.header.stamp)
        if stamp < self._stamps[side] - JUMP_BACK:  # a full queue would discard every new message
            self.start_afresh()
        self._stamps[side] = stamp
        if side == 0:
            bisect.insort(self._waiting, stamp)
            self._give_up_oldest(max(len(self._waiting) - _QUEUE, 0))
        self._inlets[side].signalMessage(message)

    def start_afresh(self) -> None:
        self._give_up_oldest(len(self._waiting))
        self._stamps = [0.0, 0.0]
        self._inlets = [self._library.SimpleFilter() for _ in range(2)]
        synchroniser = self._library.ApproximateTimeSynchronizer(self._inlets, _QUEUE, self._slop)
        synchroniser.registerCallback(self._on_pair)

    def _on_pair(self, first: Any, second: Any) -> None:
        stamp = seconds_of(first.header.stamp)
        if stamp in self._waiting:  # or else a newer frame has overtaken it
            self._give_up_oldest(self._waiting.index(stamp))
            del self._waiting[0]
            self._deliver(first, second)

    def _give_up_oldest(self, number: int) -> None:
        del self._waiting[:number]
        self._count_unpaired(number)
