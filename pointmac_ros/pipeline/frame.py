"""A frame going in, and its objects coming out."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pointmac_ros.completion.result import Completion
from pointmac_ros.geometry.arrays import Floats, Ints
from pointmac_ros.geometry.poses import Pose

BACKGROUND = -1
MOST_OBJECTS = 1000


@dataclass(frozen=True)
class Source:
    """What the segmenter said about an object."""

    label: int | None = None
    id: str = ""
    class_name: str = ""
    score: float = -1.0
    """Negative if it gave none."""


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
    sources: Mapping[int, Source] | None = None
    """For labels that we gave: the objects. Without it, `ignore_labels` says which are none."""
    support: Floats | None = None
    """The support plane, if finding the objects has found that too."""
    name: str = ""
    """Of the coordinate frame."""
    stamp: float = 0.0
    """Seconds."""
    to_fixed: Pose | None = None
    to_workspace: Pose | None = None
    """Without it nothing is cropped, so no obstacle vanishes for want of a transform."""

    @property
    def viewpoint(self) -> Floats:
        """Where the sensor was or, if that is unknown, the origin."""
        return np.zeros(3) if self.sensor_origin is None else self.sensor_origin

    def source_of(self, label: int | None) -> Source:
        return Source(label) if self.sources is None or label is None else self.sources[label]


class Velocity(NamedTuple):
    linear: Floats
    """(3,), in metres a second."""
    variance: float
    """Along any axis."""


@dataclass(frozen=True)
class FrameObject:
    id: int
    source: Source
    completion: Completion
    support: Floats | None = None
    velocity: Velocity | None = None
    views: int = 1
    """How many the completion was made from."""
