"""What the user wants left out: by class, by score, by place, and the robot itself."""

import numpy as np

from pointmac_ros.geometry.arrays import Floats, Mask, dots, lengths
from pointmac_ros.geometry.boxes import Box
from pointmac_ros.geometry.poses import Pose
from pointmac_ros.pipeline.frame import Frame, Source
from pointmac_ros.pipeline.settings import RobotShape, Settings


def is_wanted(source: Source, settings: Settings) -> bool:
    """A filter applies only where the segmenter gave what it filters by."""
    name, only = source.class_name.casefold(), _names(settings.classes)
    if name and (name in _names(settings.ignore_classes) or (only and name not in only)):
        return False
    return not 0 <= source.score < settings.min_score


def in_workspace(points: Floats, frame: Frame, settings: Settings) -> Mask:
    if frame.to_workspace is None or not settings.has_workspace:
        return np.ones(len(points), bool)
    placed = frame.to_workspace.apply(points)
    return np.minimum(placed - settings.workspace_min, settings.workspace_max - placed).min(1) >= 0


def off_robot(points: Floats, frame: Frame, settings: Settings) -> Mask:
    """A shape whose pose is unknown removes nothing, so that no obstacle vanishes."""
    kept = np.ones(len(points), bool)
    for shape in settings.robot:
        if all(name in frame.links for name in shape.frames):
            kept &= ~_inside(points, shape, [frame.links[name] for name in shape.frames])
    return kept


def _inside(points: Floats, shape: RobotShape, poses: list[Pose]) -> Mask:
    offset = np.array(shape.offset)
    if shape.kind == "box":
        return Box(offset, np.eye(3), np.array(shape.size)).moved(poses[0]).contains(points)
    # A sphere is a capsule whose ends meet.
    start, end = poses[0].apply(offset), poses[-1].apply(offset)
    offsets, axis = points - start, end - start
    along = (dots(offsets, axis) / (axis @ axis + 1e-12)).clip(0, 1)
    return lengths(offsets - along[:, None] * axis) <= shape.size[0]


def _names(listed: str) -> set[str]:
    """Launch hands `[cup, bottle]` over as text, brackets and all."""
    return {name.strip(" []'\"").casefold() for name in listed.split(",")} - {""}
