"""The node's topics, in a bag."""

from collections.abc import Callable, Sequence
from typing import Any

from rosbags.interfaces import Connection
from rosbags.typesys.store import Typestore

from pointmac_ros.errors import InputError
from pointmac_ros.files.bags.storage import Copy
from pointmac_ros.files.bags.types import Classes, own_store
from pointmac_ros.messages.answers import Answer
from pointmac_ros.messages.detections import Warn
from pointmac_ros.messages.markers import markers_of
from pointmac_ros.messages.topics import type_name

_DETECTIONS = type_name("boxes", "detections")


class Outputs:
    def __init__(
        self, copy: Copy, store: Typestore, node: str, taken: Sequence[Connection]
    ) -> None:
        self._copy, self._node, self._taken = copy, node.strip("/"), taken
        self._outputs: dict[str, tuple[Connection, Typestore, Callable[[Answer], Any]]] = {}
        self.types = Classes(store)
        self._add("points", "sensor_msgs/msg/PointCloud2", store, Answer.as_points)
        self._add("objects", "pointmac_ros/msg/CompletedObjects", store, Answer.as_objects)
        self._add("markers", "visualization_msgs/msg/MarkerArray", store, _markers_of)

    def add_detections(self, warn: Warn) -> None:
        """With no ROS, only the bag can say what vision_msgs are."""
        defining = [c for c in self._taken if c.msgtype == _DETECTIONS and c.msgdef.data]
        if not defining:
            warn(f"publish_detections is skipped: the bag holds no definition of {_DETECTIONS}")
            return
        store = own_store(defining[0])
        vision = Classes(store, ("vision_msgs",))
        self._add("detections", _DETECTIONS, store, lambda answer: answer.as_detections(vision))

    def write(self, answer: Answer, time: int) -> None:
        for name, (connection, store, build) in self._outputs.items():
            if answer.goes_to(name):
                data = store.serialize_cdr(build(answer), connection.msgtype)
                self._copy.write(connection, time, data)

    def _add(self, name: str, kind: str, store: Typestore, build: Callable[[Answer], Any]) -> None:
        topic = f"/{self._node}/{name}"
        if any(connection.topic == topic for connection in self._taken):
            raise InputError(f"it holds {topic} already; give the new topics another --name")
        self._outputs[name] = self._copy.add_topic(topic, kind, store), store, build


def _markers_of(answer: Answer) -> Any:
    return markers_of(answer.header, answer.objects, answer.types)
