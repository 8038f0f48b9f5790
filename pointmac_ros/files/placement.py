"""Up and the sensor's place, given as plain vectors where the node would ask tf."""

from dataclasses import dataclass, replace

import numpy as np

from pointmac_ros.completion.cluster import Cluster
from pointmac_ros.errors import InputError
from pointmac_ros.geometry.arrays import Floats, unit
from pointmac_ros.geometry.poses import Pose
from pointmac_ros.messages.hints import Lookup
from pointmac_ros.pipeline.settings import Settings

_UP, _SENSOR = "<given up>", "<given sensor>"


def in_options(advice: str) -> str:
    """The node's advice names its frames, where a file's user has options."""
    return advice.replace("sensor_frame", "--sensor").replace("set gravity_frame", "set --up")


@dataclass(frozen=True)
class Placement:
    """In the cloud's frame, in metres. What it leaves open is up to the settings."""

    up: Floats | None = None
    sensor: Floats | None = None
    sensor_is_unknown: bool = False
    """Not even the frame's origin may stand in."""

    def __post_init__(self) -> None:
        Cluster([], up=self.up)  # which refuses what is not finite, or has no direction
        if self.sensor is not None and not np.isfinite(self.sensor).all():
            raise InputError(f"the sensor's position must be finite, not {self.sensor.tolist()}")

    def applied_to(self, settings: Settings, lookup: Lookup) -> tuple[Settings, Lookup]:
        """With a frame for each vector, which the new lookup knows."""
        poses: dict[str, Pose | None] = {}
        if self.up is not None:
            level = np.linalg.svd(self.up[None])[2][1]
            axes = np.stack([level, np.cross(unit(self.up), level), unit(self.up)], axis=1)
            poses[_UP], settings = Pose(axes), replace(settings, gravity_frame=_UP)
        if self.sensor is not None or self.sensor_is_unknown:
            poses[_SENSOR] = None if self.sensor is None else Pose(translation=self.sensor)
            settings = replace(settings, sensor_frame=_SENSOR)
        return settings, lambda name: poses[name] if name in poses else lookup(name)
