"""A frame's objects as messages, for the node and for bags alike."""

import time
from array import array
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from pointmac_ros.errors import one_line, raise_if_interrupted
from pointmac_ros.formats.records import Records
from pointmac_ros.geometry.poses import Pose
from pointmac_ros.messages.geometry import fill_pose, fill_vector
from pointmac_ros.messages.markers import markers_of
from pointmac_ros.messages.pointcloud2 import fill_cloud
from pointmac_ros.messages.records import completed_records
from pointmac_ros.pipeline.frame import Frame, FrameObject
from pointmac_ros.pipeline.pipeline import Pipeline
from pointmac_ros.pipeline.settings import Settings

_UNKNOWN_VARIANCE = 1e6
_LARGEST_SCORE = 1e38


@dataclass(frozen=True)
class Answer:
    """Its methods take the message classes, as attributes under their bare names."""

    header: Any
    objects: Sequence[FrameObject] = ()
    seconds: float = 0.0
    collision_ids: Mapping[int, str] = field(default_factory=dict)
    state: str = "VALID"
    """The name of a constant of CompletedObjects."""
    detail: str = ""
    frame: Frame | None = None
    error: Exception | None = None

    @classmethod
    def failed(cls, header: Any, error: Exception) -> "Answer":
        return cls(header, state="FAILED", detail=one_line(error), error=error)

    def goes_to(self, output: str) -> bool:
        """A failure goes only to ~/objects: an empty cloud would claim a clear way."""
        return output == "objects" or self.error is None

    def as_points(self, types: Any) -> Any:
        return cloud_of(self.header, completed_records(self.objects), types)

    def as_objects(self, types: Any) -> Any:
        message = types.CompletedObjects(
            header=self.header,
            state=getattr(types.CompletedObjects, self.state),
            detail=self.detail,
            objects=[self._object_of(item, types) for item in self.objects],
        )
        taken = message.processing_time
        taken.sec, taken.nanosec = divmod(int(1e9 * self.seconds), 10**9)
        return message

    def as_parts(self, types: Any) -> Any:
        message = types.RecognisedParts(header=self.header)
        for item in self.objects:
            if part := item.part:
                entry = types.RecognisedPart(id=item.id, name=part.name, score=part.score)
                fill_pose(entry.pose, Pose.from_matrix(part.pose))
                message.parts.append(entry)
        return message

    def as_guesses(self, types: Any) -> Any:
        ids = (item.id for item in self.objects if item.completion.is_guess)
        message = types.GuessedObjects(header=self.header)
        message.ids = array("I", ids)
        return message

    def as_markers(self, types: Any) -> Any:
        return markers_of(self.header, self.objects, types)

    def as_detections(self, vision: Any) -> Any:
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
            if part := item.part:
                result = vision.ObjectHypothesisWithPose()
                result.hypothesis.class_id, result.hypothesis.score = part.name, part.score
                fill_pose(result.pose.pose, Pose.from_matrix(part.pose))
                detection.results.insert(0, result)
            message.detections.append(detection)
        return message

    def _object_of(self, item: FrameObject, types: Any) -> Any:
        result, source, kind = item.completion, item.source, types.CompletedObject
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
            cloud=cloud_of(self.header, completed_records([item]), types),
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


OUTPUTS: dict[str, tuple[str, Callable[[Answer, Any], Any]]] = {
    "points": ("sensor_msgs/msg/PointCloud2", Answer.as_points),
    "objects": ("pointmac_ros/msg/CompletedObjects", Answer.as_objects),
    "markers": ("visualization_msgs/msg/MarkerArray", Answer.as_markers),
    "guesses": ("pointmac_ros/msg/GuessedObjects", Answer.as_guesses),
    "parts": ("pointmac_ros/msg/RecognisedParts", Answer.as_parts),
    "detections": ("vision_msgs/msg/Detection3DArray", Answer.as_detections),
}
"""By the name of each topic: its type, and what builds it."""


def outputs_for(settings: Settings) -> list[str]:
    wanted = {"parts": bool(settings.parts), "detections": settings.publish_detections}
    return [name for name in OUTPUTS if wanted.get(name, True)]


def answer_frame(
    messages: Sequence[Any],
    read: Callable[[Sequence[Any]], Frame],
    pipeline: Pipeline,
    settings: Settings,
    arrival: float,
) -> Answer:
    """Every frame gets an answer. Whatever goes wrong costs this frame, and no other."""
    header = messages[0].header
    try:
        frame = read(messages)
        objects = pipeline.complete(frame, arrival=arrival, settings=settings)
    except Exception as error:
        raise_if_interrupted(error)
        return Answer.failed(header, error)
    return Answer(header, objects, time.monotonic() - arrival, frame=frame)


def cloud_of(header: Any, records: Records, types: Any) -> Any:
    cloud = types.PointCloud2(header=header)
    fill_cloud(cloud, records, types.PointField)
    return cloud
