"""Publishing a frame's objects. Each output is built only while someone subscribes to it."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import Any

from rclpy.duration import Duration
from rclpy.node import Node
from sensor_msgs.msg import PointCloud2, PointField
from std_msgs.msg import Header
from visualization_msgs.msg import MarkerArray

from pointmac_ros.messages.geometry import fill_pose, fill_vector
from pointmac_ros.messages.pointcloud2 import fill_cloud
from pointmac_ros.messages.records import Records, completed_records
from pointmac_ros.msg import CompletedObject, CompletedObjects
from pointmac_ros.pipeline.frame import FrameObject
from pointmac_ros.pipeline.settings import Settings
from pointmac_ros.ros.markers import markers_of
from pointmac_ros.ros.packages import require

_DEPTH = 5  # reliable, which both reliable and best-effort subscribers can read
_UNKNOWN_VARIANCE = 1e6
_LARGEST_SCORE = 1e38


@dataclass(frozen=True)
class Answer:
    header: Header
    objects: Sequence[FrameObject] = ()
    seconds: float = 0.0
    collision_ids: Mapping[int, str] = field(default_factory=dict)
    state: int = CompletedObjects.VALID
    detail: str = ""

    def as_points(self) -> PointCloud2:
        return cloud_of(self.header, completed_records(self.objects))

    def as_objects(self) -> CompletedObjects:
        return CompletedObjects(
            header=self.header,
            state=self.state,
            detail=self.detail,
            processing_time=Duration(seconds=self.seconds).to_msg(),
            objects=list(map(self._object_of, self.objects)),
        )

    def _object_of(self, item: FrameObject) -> CompletedObject:
        result, source = item.completion, item.source
        message = CompletedObject(
            id=item.id,
            status=getattr(CompletedObject, result.status.name),
            steps=result.steps,
            views=item.views,
            collision_id=self.collision_ids.get(item.id, ""),
            has_source_label=source.label is not None,
            source_label=source.label or 0,
            source_id=source.id,
            class_name=source.class_name,
            score=float(source.score) if abs(source.score) < _LARGEST_SCORE else -1.0,
            cloud=cloud_of(self.header, completed_records([item])),
            last_seen=self.header.stamp,
        )
        fill_pose(message.box_pose, result.box)
        fill_vector(message.box_size, result.box.size)
        message.velocity.covariance[0] = -1
        if item.velocity:
            fill_vector(message.velocity.twist.linear, item.velocity.linear)
            variances = 3 * [item.velocity.variance] + 3 * [_UNKNOWN_VARIANCE]
            message.velocity.covariance[::7] = variances
        return message


class Outputs:
    def __init__(self, node: Node, settings: Settings, stack: ExitStack) -> None:
        builders: dict[str, tuple[Any, Callable[[Answer], Any]]] = {
            "points": (PointCloud2, Answer.as_points),
            "objects": (CompletedObjects, Answer.as_objects),
            "markers": (MarkerArray, lambda answer: markers_of(answer.header, answer.objects)),
        }
        if settings.publish_detections:
            vision = require("vision_msgs.msg", "publish_detections")
            builders["detections"] = vision.Detection3DArray, lambda a: _detections_of(a, vision)
        self._outputs = {}
        for name, (kind, build) in builders.items():
            publisher = node.create_publisher(kind, f"~/{name}", _DEPTH)
            stack.callback(node.destroy_publisher, publisher)
            self._outputs[name] = publisher, build

    def publish(self, answer: Answer) -> None:
        """A failure goes only to ~/objects: an empty cloud would claim a clear way."""
        for name in ["objects"] if answer.state == CompletedObjects.FAILED else self._outputs:
            publisher, build = self._outputs[name]
            if publisher.get_subscription_count():
                publisher.publish(build(answer))


def cloud_of(header: Header, records: Records) -> PointCloud2:
    cloud = PointCloud2(header=header)
    fill_cloud(cloud, records, PointField)
    return cloud


def _detections_of(answer: Answer, vision: Any) -> Any:
    message = vision.Detection3DArray(header=answer.header)
    for item in answer.objects:
        box = item.completion.box
        detection = vision.Detection3D(header=answer.header, id=str(item.id))
        fill_pose(detection.bbox.center, box)
        fill_vector(detection.bbox.size, box.size)
        result = vision.ObjectHypothesisWithPose()
        result.hypothesis.class_id = item.source.class_name
        result.hypothesis.score = float(item.source.score) if item.source.score >= 0 else 1.0
        fill_pose(result.pose.pose, box)
        detection.results.append(result)
        message.detections.append(detection)
    return message
