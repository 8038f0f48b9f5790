"""Publishing a frame's objects."""

from collections.abc import Sequence

from geometry_msgs.msg import Point, Pose, Quaternion, Vector3
from rclpy.duration import Duration
from rclpy.node import Node
from sensor_msgs.msg import PointCloud2, PointField
from std_msgs.msg import Header
from visualization_msgs.msg import MarkerArray

from pointmac_ros.geometry.rotations import quaternion_of
from pointmac_ros.messages.pointcloud2 import fill_cloud
from pointmac_ros.messages.records import Records, completed_records
from pointmac_ros.msg import CompletedObject, CompletedObjects
from pointmac_ros.pipeline.frame import FrameObject
from pointmac_ros.ros.markers import markers_of

_DEPTH = 5  # reliable, which both reliable and best-effort subscribers can read


class Outputs:
    def __init__(self, node: Node) -> None:
        self._node = node
        self._points = node.create_publisher(PointCloud2, "~/points", _DEPTH)
        self._objects = node.create_publisher(CompletedObjects, "~/objects", _DEPTH)
        self._markers = node.create_publisher(MarkerArray, "~/markers", _DEPTH)

    def publish(self, header: Header, objects: Sequence[FrameObject], seconds: float) -> None:
        self._points.publish(cloud_of(header, completed_records(objects)))
        if self._objects.get_subscription_count():
            answer = CompletedObjects(
                header=header, processing_time=Duration(seconds=seconds).to_msg()
            )
            answer.objects = [_object_of(header, item) for item in objects]
            self._objects.publish(answer)
        if self._markers.get_subscription_count():
            self._markers.publish(markers_of(header, objects))

    def publish_failure(self, header: Header, detail: str) -> None:
        """No cloud goes out: an empty one would claim that the way is clear."""
        self._objects.publish(
            CompletedObjects(header=header, state=CompletedObjects.FAILED, detail=detail)
        )

    def close(self) -> None:
        for publisher in (self._points, self._objects, self._markers):
            self._node.destroy_publisher(publisher)


def cloud_of(header: Header, records: Records) -> PointCloud2:
    cloud = PointCloud2(header=header)
    fill_cloud(cloud, records, PointField)
    return cloud


def _object_of(header: Header, item: FrameObject) -> CompletedObject:
    result, box = item.completion, item.completion.box
    centre, turn, size = (
        dict(zip("xyzw", vector.tolist(), strict=False))
        for vector in (box.center, quaternion_of(box.rotation), box.size)
    )
    message = CompletedObject(
        id=item.id,
        status=getattr(CompletedObject, result.status.name),
        steps=result.steps,
        has_source_label=item.label is not None,
        source_label=item.label or 0,
        cloud=cloud_of(header, completed_records([item])),
        box_pose=Pose(position=Point(**centre), orientation=Quaternion(**turn)),
        box_size=Vector3(**size),
        last_seen=header.stamp,
    )
    message.velocity.covariance[0] = -1
    return message
