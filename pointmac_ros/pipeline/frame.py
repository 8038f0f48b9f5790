"""A frame going in, and its objects coming out."""

from dataclasses import dataclass

from pointmac_ros.completion.result import Completion
from pointmac_ros.geometry.arrays import Floats, Ints


@dataclass(frozen=True)
class Frame:
    """Segmented points (N, 3), and what is known about them, in one coordinate frame."""

    points: Floats
    labels: Ints | None = None
    """(N,). Without labels, all points are one object."""
    sensor_origin: Floats | None = None
    up: Floats | None = None
    origin_may_be_sensor: bool = True
    """Whether, with no `sensor_origin`, the coordinate frame's origin may stand in."""


@dataclass(frozen=True)
class FrameObject:
    label: int | None
    completion: Completion

    @property
    def id(self) -> int:
        """Objects are not tracked, so an id lasts exactly as long as the segmenter's label."""
        return (self.label or 0) % 2**32
