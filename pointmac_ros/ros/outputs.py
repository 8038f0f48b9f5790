"""Publishing a frame's objects. Each output is built only while someone subscribes to it."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, field
from types import SimpleNamespace
from typing import Any

from rclpy.node import Node
from sensor_msgs.msg import PointCloud2, PointField
from std_msgs.msg import Header
from visualization_msgs.msg import MarkerArray

from pointmac_ros.messages import answers
from pointmac_ros.messages.records import Records
from pointmac_ros.msg import CompletedObject, CompletedObjects
from pointmac_ros.pipeline.settings import Settings
from pointmac_ros.ros.markers import markers_of
from pointmac_ros.ros.packages import require

_DEPTH = 5  # reliable, which both reliable and best-effort subscribers can read
_TYPES = SimpleNamespace(
    **{kind.__name__: kind for kind in (CompletedObject, CompletedObjects, PointCloud2, PointField)}
)


@dataclass(frozen=True)
class Answer(answers.Answer):
    """One that builds rclpy's messages."""

    types: Any = field(default_factory=lambda: _TYPES, kw_only=True)


class Outputs:
    def __init__(self, node: Node, settings: Settings, stack: ExitStack) -> None:
        builders: dict[str, tuple[Any, Callable[[Answer], Any]]] = {
            "points": (PointCloud2, Answer.as_points),
            "objects": (CompletedObjects, Answer.as_objects),
            "markers": (MarkerArray, lambda answer: markers_of(answer.header, answer.objects)),
        }
        if settings.publish_detections:
            vision = require("vision_msgs.msg", "publish_detections")
            builders["detections"] = vision.Detection3DArray, lambda a: a.as_detections(vision)
        self._outputs = {}
        for name, (kind, build) in builders.items():
            publisher = node.create_publisher(kind, f"~/{name}", _DEPTH)
            stack.callback(node.destroy_publisher, publisher)
            self._outputs[name] = publisher, build

    def publish(self, answer: Answer) -> None:
        for name, (publisher, build) in self._outputs.items():
            if answer.goes_to(name) and publisher.get_subscription_count():
                publisher.publish(build(answer))


def cloud_of(header: Header, records: Records) -> PointCloud2:
    return answers.cloud_of(header, records, _TYPES)
