"""A frame's objects as messages, for the node and for bags alike."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from pointmac_ros.messages.geometry import fill_pose, fill_vector
from pointmac_ros.messages.pointcloud2 import fill_cloud
from pointmac_ros.messages.records import Records, completed_records
from pointmac_ros.pipeline.frame import FrameObject

_UNKNOWN_VARIANCE = 1e6
_LARGEST_SCORE = 1e38


@dataclass(frozen=True)
class Answer:
    header: Any
    objects: Sequence[FrameObject] = ()
    seconds: float = 0.0
    collision_ids: Mapping[int, str] = field(default_factory=dict)
    state: int = 0
    """A constant of CompletedObjects; VALID by default."""
    detail: str = ""
    types: Any = field(kw_only=True)
    """Has each message class as an attribute, under its bare name. Fields must have defaults."""

    def goes_to(self, output: str) -> bool:
        """A failure goes only to ~/objects: an empty cloud would claim a clear way."""
        return output == "objects" or self.state != self.types.CompletedObjects.FAILED

    def as_points(self) -> Any:
        return cloud_of(self.header, completed_records(self.objects), self.types)

    def as_objects(self) -> Any:
        message = self.types.CompletedObjects(
            header=self.header,
            state=self.state,
            detail=self.detail,
            objects=list(map(self._object_of, self.objects)),
        )
        taken = message.processing_time
        taken.sec, taken.nanosec = divmod(int(1e9 * self.seconds), 10**9)
        return message

    def as_detections(self, vision: Any) -> Any:
        """`vision` holds the classes of vision_msgs, which is optional."""
        message = vision.Detection3DArray(header=self.header)
        for item in self.objects:
            box = item.completion.box
            detection = vision.Detection3D(header=self.header, id=str(item.id))
            fill_pose(detection.bbox.center, box)
            fill_vector(detection.bbox.size, box.size)
            result = vision.ObjectHypothesisWithPose()
            result.hypothesis.class_id = item.source.class_name
            result.hypothesis.score = float(item.source.score) if item.source.score >= 0 else 1.0
            fill_pose(result.pose.pose, box)
            detection.results.append(result)
            message.detections.append(detection)
        return message

    def _object_of(self, item: FrameObject) -> Any:
        result, source, kind = item.completion, item.source, self.types.CompletedObject
        message = kind(
            id=item.id,
            status=getattr(kind, result.status.name),
            steps=result.steps,
            views=item.views,
            collision_id=self.collision_ids.get(item.id, ""),
            has_source_label=source.label is not None,
            source_label=source.label or 0,
            source_id=source.id,
            class_name=source.class_name,
            score=float(source.score) if abs(source.score) < _LARGEST_SCORE else -1.0,
            cloud=cloud_of(self.header, completed_records([item]), self.types),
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


def cloud_of(header: Any, records: Records, types: Any) -> Any:
    cloud = types.PointCloud2(header=header)
    fill_cloud(cloud, records, types.PointField)
    return cloud
