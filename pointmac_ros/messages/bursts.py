"""Clouds that come one to a cluster, put back into frames. Nothing in them says where one ends."""

from typing import Any

from pointmac_ros.messages.geometry import seconds_of
from pointmac_ros.pipeline.frame import MOST_OBJECTS

_STEP = 0.005  # seconds; pcl_ros stamps each cluster a millisecond after the one before
_LEAST_PAUSE = 0.05  # seconds; a busy publisher stalls for longer than its stamps differ


class Burst:
    """A frame ends with a step in the stamps, or when no cloud has come for `pause` seconds."""

    def __init__(self, pause: float) -> None:
        self._pause, self._last_arrival = max(pause, _LEAST_PAUSE), 0.0
        self._clouds: list[Any] = []

    def add(self, cloud: Any, now: float) -> list[Any]:
        """Returns the frame that this cloud shows to have ended, or nothing."""
        ended = self._take() if self._clouds and not self._continues(cloud.header) else []
        self._clouds.append(cloud)
        self._last_arrival = now
        return ended

    def poll(self, now: float) -> list[Any]:
        return self._take() if now - self._last_arrival > self._pause else []

    def _continues(self, header: Any) -> bool:
        last = self._clouds[-1].header
        near = abs(seconds_of(header.stamp) - seconds_of(last.stamp)) <= _STEP
        return near and header.frame_id == last.frame_id and len(self._clouds) < MOST_OBJECTS

    def _take(self) -> list[Any]:
        clouds, self._clouds = self._clouds, []
        return clouds
