"""Publishing a frame's objects. Each output is built only while someone subscribes to it."""

from contextlib import ExitStack
from types import SimpleNamespace

from geometry_msgs.msg import Point
from rclpy.node import Node
from sensor_msgs.msg import PointCloud2, PointField
from std_msgs.msg import ColorRGBA, Header
from visualization_msgs.msg import Marker, MarkerArray

from pointmac_ros.formats.records import Records
from pointmac_ros.messages import answers
from pointmac_ros.messages.answers import OUTPUTS, Answer, outputs_for
from pointmac_ros.msg import (
    CompletedObject,
    CompletedObjects,
    GuessedObjects,
    RecognisedPart,
    RecognisedParts,
)
from pointmac_ros.pipeline.settings import Settings
from pointmac_ros.ros.environment import message_class, require

_DEPTH = 5  # reliable, which both reliable and best-effort subscribers can read
_CLASSES = (
    CompletedObject,
    CompletedObjects,
    GuessedObjects,
    RecognisedPart,
    RecognisedParts,
    PointCloud2,
    PointField,
    ColorRGBA,
    Marker,
    MarkerArray,
    Point,
)
TYPES = SimpleNamespace(**{kind.__name__: kind for kind in _CLASSES})


class Outputs:
    def __init__(self, node: Node, settings: Settings, stack: ExitStack) -> None:
        self._outputs = {}
        for name in outputs_for(settings):
            kind, build = OUTPUTS[name]
            types = (
                require("vision_msgs.msg", "publish_detections") if name == "detections" else TYPES
            )
            publisher = node.create_publisher(message_class(kind, name), f"~/{name}", _DEPTH)
            stack.callback(node.destroy_publisher, publisher)
            self._outputs[name] = publisher, build, types

    def publish(self, answer: Answer) -> None:
        for name, (publisher, build, types) in self._outputs.items():
            if answer.goes_to(name) and publisher.get_subscription_count():
                publisher.publish(build(answer, types))


def cloud_of(header: Header, records: Records) -> PointCloud2:
    return answers.cloud_of(header, records, TYPES)
