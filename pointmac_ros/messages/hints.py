"""What transforms add to a frame: up, the sensor's place, the fixed frame and the workspace."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from pointmac_ros.geometry.arrays import lengths
from pointmac_ros.geometry.poses import Pose
from pointmac_ros.geometry.thinning import spread_out
from pointmac_ros.messages.geometry import seconds_of
from pointmac_ros.pipeline.clustering import is_valid
from pointmac_ros.pipeline.frame import Frame
from pointmac_ros.pipeline.settings import Settings

Lookup = Callable[[str], Pose | None]
"""The pose that takes the named frame's coordinates to the message's, at its stamp, if known."""

_NEAREST, _FARTHEST = 0.02, 200.0  # metres, for the median range of any real sensor


def with_hints(frame: Frame, header: Any, settings: Settings, lookup: Lookup) -> Frame:
    names = settings.gravity_frame, settings.sensor_frame, settings.fixed_frame
    gravity, sensor, fixed = (lookup(name) if name else None for name in names)
    workspace = lookup(settings.workspace_frame) if settings.workspace_frame else Pose()
    return replace(
        frame,
        name=header.frame_id,
        stamp=seconds_of(header.stamp),
        up=gravity.rotation[:, 2] if gravity else None,
        sensor_origin=sensor.translation if sensor else None,
        origin_may_be_sensor=not settings.sensor_frame,
        to_fixed=fixed.inverse() if fixed else None,
        to_workspace=workspace.inverse() if workspace else None,
    )


def doubt_about_units(frame: Frame) -> str:
    """Empty if there is none."""
    sample = spread_out(frame.points, 256)
    sample = sample[is_valid(sample)]
    if not len(sample) or (frame.sensor_origin is None and not frame.origin_may_be_sensor):
        return ""
    usual = np.median(lengths(sample - frame.viewpoint))
    if usual > _FARTHEST:
        return (
            f"ranges of about {usual:.0f} m suggest millimetres, or that sensor_frame must be set"
        )
    if usual < _NEAREST:
        return f"ranges of about {usual:.2g} m suggest metres that were taken for millimetres"
    return ""
