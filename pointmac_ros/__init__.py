"""Whole objects from half-seen ones: PointMAC point cloud completion, with or without ROS 2."""

import importlib
import pkgutil
from typing import TYPE_CHECKING, Any

# In a checkout this folder would hide the installed one, which holds the generated messages.
__path__ = pkgutil.extend_path(__path__, __name__)
__version__ = "0.1.0"

if TYPE_CHECKING:
    from pointmac_ros.completion.cluster import AdaptationState, Cluster
    from pointmac_ros.completion.completer import Completer
    from pointmac_ros.completion.limits import Limits
    from pointmac_ros.completion.result import Completion, Status
    from pointmac_ros.errors import InputError
    from pointmac_ros.geometry.boxes import Box
    from pointmac_ros.grasping.planner import ParallelGripper, SuctionCup, find_grasps
    from pointmac_ros.pipeline.frame import Frame, FrameObject
    from pointmac_ros.pipeline.pipeline import Pipeline

_HOMES = {
    "AdaptationState": "completion.cluster",
    "Box": "geometry.boxes",
    "Cluster": "completion.cluster",
    "Completer": "completion.completer",
    "Completion": "completion.result",
    "Frame": "pipeline.frame",
    "FrameObject": "pipeline.frame",
    "InputError": "errors",
    "Limits": "completion.limits",
    "ParallelGripper": "grasping.planner",
    "Pipeline": "pipeline.pipeline",
    "Status": "completion.result",
    "SuctionCup": "grasping.planner",
    "find_grasps": "grasping.planner",
}
__all__ = [
    "AdaptationState",
    "Box",
    "Cluster",
    "Completer",
    "Completion",
    "Frame",
    "FrameObject",
    "InputError",
    "Limits",
    "ParallelGripper",
    "Pipeline",
    "Status",
    "SuctionCup",
    "find_grasps",
]


def __getattr__(name: str) -> Any:
    """Import on first use, so that a node which only reads `pointmac_ros.msg` needs no torch."""
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
