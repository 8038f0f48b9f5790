"""Messages into frames, for the node and for bags alike: pairing by stamp, and ending bursts."""

from collections import deque
from collections.abc import Callable, Sequence
from typing import Any

from pointmac_ros.messages.geometry import seconds_of
from pointmac_ros.messages.inputs import check_message
from pointmac_ros.pipeline.frame import MOST_OBJECTS, jumped_back
from pointmac_ros.pipeline.settings import INPUTS, Settings

_QUEUE = 30  # a segmenter may answer a second after the camera
_BURST_STEP = 0.005  # seconds; pcl_ros stamps each cluster a millisecond after the one before
_LEAST_PAUSE = 0.05  # seconds; a busy publisher stalls for longer than its stamps differ


class FrameAssembler:
    """Each message of the input's first topic ends up in a frame, or is counted as unpaired."""

    def __init__(
        self,
        settings: Settings,
        on_jump: Callable[[], None],
        on_unpaired: Callable[[int], None] = lambda count: None,
    ) -> None:
        self.roles, self._input = INPUTS[settings.input], settings.input
        self.info: Any = None
        """The newest camera_info. Some drivers send it once, or with stamps of their own."""
        self.counts, self.frames = [0, 0], 0
        """Messages of the first two topics, and the frames made of them."""
        self._slop, self._on_jump, self._on_unpaired = (
            settings.pairing_ms / 1000 + 1e-9,
            on_jump,
            on_unpaired,
        )
        self._queues: list[deque[Any]] = [deque(), deque(maxlen=_QUEUE)]
        self._stamps, self._arrival = [0.0, 0.0], 0.0

    @property
    def lag(self) -> float:
        """Seconds by which the second topic's newest stamp trails the first's."""
        return self._stamps[0] - self._stamps[1]

    def add(self, role: str, message: Any, now: float) -> Sequence[Any]:
        """The frame that this message ends, if any. Raises `InputError` if it is malformed."""
        if role == "camera_info":
            self.info = message
            return []
        check_message(self._input, role, message)
        side = self.roles.index(role)
        previous, self._stamps[side] = self._stamps[side], _stamp(message)
        self.counts[side] += 1
        if jumped_back(previous, self._stamps[side]):
            self._on_time_jump(side)
        if self._input == "cluster_clouds":
            return self._add_to_burst(message, now)
        return [message] if len(self.roles) == 1 else self._pair(side, message)

    def poll(self, now: float) -> Sequence[Any]:
        """The burst of clouds that a pause until `now` has ended, if any."""
        paused = now - self._arrival > max(self._slop, _LEAST_PAUSE)
        return self._take_burst() if self._input == "cluster_clouds" and paused else []

    def give_up(self) -> None:
        """Count the frames that are not yet whole, and let go of their messages."""
        self._drop_oldest(min(len(self._queues[0]), 1 if len(self.roles) == 1 else _QUEUE))
        for queue in self._queues:
            queue.clear()

    def _on_time_jump(self, side: int) -> None:
        if side:
            self._queues[side].clear()
            return
        if len(self.roles) > 1:
            self._drop_oldest(len(self._queues[0]))
        self._on_jump()

    def _pair(self, side: int, message: Any) -> Sequence[Any]:
        """With the other topic's nearest stamp."""
        own, other, stamp = self._queues[side], self._queues[1 - side], _stamp(message)
        gaps = [abs(_stamp(waiting) - stamp) for waiting in other]
        if not gaps or min(gaps) > self._slop:
            own.append(message)
            self._drop_oldest(max(len(self._queues[0]) - _QUEUE, 0))
            return []
        partner = other[index := gaps.index(min(gaps))]
        del other[index]
        self._drop_oldest(index if side else len(own))  # this frame has overtaken them
        pair = [partner, message] if side else [message, partner]
        if "camera_info" in self.roles and self.info is None:
            self._on_unpaired(1)
            return []
        self.frames += 1
        return [*pair, self.info][: len(self.roles)]

    def _drop_oldest(self, count: int) -> None:
        for _ in range(count):
            self._queues[0].popleft()
        self._on_unpaired(count)

    def _add_to_burst(self, cloud: Any, now: float) -> Sequence[Any]:
        """Nothing in a cloud of one cluster says where its frame ends, but a step in the stamps."""
        burst = self._queues[0]
        continues = not burst or (
            abs(_stamp(cloud) - _stamp(burst[-1])) <= _BURST_STEP
            and cloud.header.frame_id == burst[-1].header.frame_id
            and len(burst) < MOST_OBJECTS
        )
        ended = [] if continues else self._take_burst()
        burst.append(cloud)
        self._arrival = now
        return ended

    def _take_burst(self) -> Sequence[Any]:
        clouds = list(self._queues[0])
        self._queues[0].clear()
        return clouds


def _stamp(message: Any) -> float:
    return seconds_of(message.header.stamp)
