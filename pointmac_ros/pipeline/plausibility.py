"""Frames that are well formed, but cannot be what their sender meant."""

import numpy as np

from pointmac_ros.errors import input_log
from pointmac_ros.geometry.arrays import lengths
from pointmac_ros.geometry.planes import dominant_plane
from pointmac_ros.pipeline.frame import Frame
from pointmac_ros.pipeline.settings import Settings

_NEAREST, _FARTHEST = 0.02, 200.0  # metres, for the median range of any real sensor


def warn_of_doubts(frame: Frame, settings: Settings) -> None:
    if doubt := doubt_about_units(frame):
        input_log.warning(doubt)
    missing = {name for shape in settings.robot for name in shape.frames} - frame.links.keys()
    if missing and not frame.name:  # for a message, tf has said why
        input_log.warning(
            "the frame has no pose for the link %r, so its robot_shapes remove nothing",
            min(missing),
        )


def doubt_about_units(frame: Frame) -> str:
    """Empty if there is none."""
    sample, _ = frame.sample(256)
    if not len(sample) or frame.sensor_origin is None:
        return ""
    usual = np.median(lengths(sample - frame.sensor_origin))
    if usual > _FARTHEST:
        other = ", or that sensor_frame must be set" * frame.sensor_is_assumed
        return f"ranges of about {usual:.0f} m suggest millimetres{other}"
    if usual < _NEAREST:
        return f"ranges of about {usual:.2g} m suggest metres that were taken for millimetres"
    return ""


def is_in_body_frame(frame: Frame) -> bool:
    """Whether an image's `up` only makes sense with x forward and z up, as in a camera's link."""
    if frame.up is None or "optical" in frame.name.lower():
        return False
    forward, left, up = frame.up
    looks_up, rolled = up > 0.2, abs(forward) > 0.7  # if the frame were optical
    if abs(left) > 0.3 or not (looks_up or rolled):
        return False
    sample, _ = frame.sample(2048)
    meant = np.array([-left, -up, forward])
    floor = dominant_plane(sample, meant)
    if floor is None or floor[0][3] < 0:
        return False
    return bool(looks_up or dominant_plane(sample, frame.up) is None)
