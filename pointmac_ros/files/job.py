"""What the user asked for, beyond where to read and write."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from pointmac_ros.completion.cluster import Cluster, checked_direction
from pointmac_ros.errors import InputError
from pointmac_ros.formats.scan import Layout
from pointmac_ros.geometry.arrays import Floats
from pointmac_ros.pipeline.frame import Frame
from pointmac_ros.pipeline.settings import Settings


@dataclass(frozen=True)
class Placement:
    """Up and the sensor's place, given as plain vectors where the node would ask tf."""

    up: Floats | None = None
    sensor: Floats | None = None
    sensor_is_unknown: bool = False
    """Not even the frame's origin may stand in."""

    def __post_init__(self) -> None:
        Cluster([], up=self.up)  # which refuses what is not finite, or has no direction
        if self.sensor is not None and not np.isfinite(self.sensor).all():
            raise InputError(f"the sensor's position must be finite, not {self.sensor.tolist()}")

    def applied_to(self, frame: Frame, unit: float = 1.0) -> Frame:
        """`unit` is the metres in one of the input's."""
        if self.up is not None:
            frame = replace(frame, up=checked_direction("up", self.up, 3))
        if self.sensor is None and not self.sensor_is_unknown:
            return frame
        return frame.seen_from(None if self.sensor is None else self.sensor * unit)


@dataclass(frozen=True)
class Job:
    parameters: Mapping[str, Any] = field(default_factory=dict)
    """The node's parameters that were given. For the others, the input may suggest a value."""
    placement: Placement = field(default_factory=Placement)
    layout: Layout = field(default_factory=Layout)
    units: str | None = None
    node: str = "pointmac"
    mask: Path | None = None
    camera: str = ""
    """With it, a file is a depth image."""

    def settings(self, **suggested: Any) -> Settings:
        """Nobody waits for a recording's answer, so it has no budget unless one is given."""
        given = {"budget_ms": 0, **suggested, **self.parameters, "planning_scene": False}
        if self.placement.up is not None:
            given["gravity_frame"] = ""
        if self.placement.sensor is not None or self.placement.sensor_is_unknown:
            given["sensor_frame"] = ""
        return Settings(**given)
