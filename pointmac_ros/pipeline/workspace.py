"""Which objects the user cares about: by class, by score and by place."""

import numpy as np

from pointmac_ros.geometry.arrays import Floats, Mask
from pointmac_ros.pipeline.frame import Frame, Source
from pointmac_ros.pipeline.settings import Settings


def in_workspace(points: Floats, frame: Frame, settings: Settings) -> Mask:
    if frame.to_workspace is None:
        return np.ones(len(points), bool)
    placed = frame.to_workspace.apply(points)
    return np.minimum(placed - settings.workspace_min, settings.workspace_max - placed).min(1) >= 0


def is_wanted(source: Source, settings: Settings) -> bool:
    """A filter applies only where the segmenter gave what it filters by."""
    name, only = source.class_name.casefold(), _names(settings.classes)
    if name and (name in _names(settings.ignore_classes) or (only and name not in only)):
        return False
    return not 0 <= source.score < settings.min_score


def _names(listed: str) -> set[str]:
    """Launch hands `[cup, bottle]` over as text, brackets and all."""
    return {name.strip(" []'\"").casefold() for name in listed.split(",")} - {""}
