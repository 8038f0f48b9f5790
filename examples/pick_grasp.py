#!/usr/bin/env python3
"""Read completed objects, and publish an antipodal grasp for each as a line between its contacts.

python3 pick_grasp.py --ros-args -p opening:=0.085
"""

import contextlib

import rclpy
from geometry_msgs.msg import Point
from rclpy.executors import ExternalShutdownException
from rclpy.node import Node
from sensor_msgs_py.point_cloud2 import read_points
from std_msgs.msg import ColorRGBA
from visualization_msgs.msg import Marker, MarkerArray

from pointmac_ros.geometry.grasps import antipodal_grasp
from pointmac_ros.messages.geometry import fill_vector, pose_of
from pointmac_ros.messages.records import vectors
from pointmac_ros.ros.environment import require_ros

require_ros()
from pointmac_ros.msg import CompletedObject, CompletedObjects  # noqa: E402


class GraspPicker(Node):
    def __init__(self) -> None:
        super().__init__("grasp_picker")
        self._opening = self.declare_parameter("opening", 0.085).value
        self._friction = self.declare_parameter("friction", 0.5).value
        self._grasps = self.create_publisher(MarkerArray, "grasps", 1)
        self.create_subscription(CompletedObjects, "pointmac/objects", self._on_objects, 1)

    def _on_objects(self, message: CompletedObjects) -> None:
        markers = [Marker(header=message.header, action=Marker.DELETEALL)]
        for item in message.objects:
            if item.status == item.COMPLETED and (contacts := self._contacts(item)):
                line = Marker(header=message.header, ns="grasps", id=item.id % 2**31)
                line.type, line.points = Marker.LINE_LIST, contacts
                line.scale.x, line.color = 0.004, ColorRGBA(g=1.0, a=1.0)
                markers.append(line)
        self._grasps.publish(MarkerArray(markers=markers))

    def _contacts(self, item: CompletedObject) -> list[Point]:
        rows = read_points(item.cloud)
        points, normals = vectors(rows), vectors(rows, "normal_")
        # The box's z axis is up, given a gravity_frame or a support plane.
        up = pose_of(item.box_pose.position, item.box_pose.orientation).rotation[:, 2]
        grasp = antipodal_grasp(
            points, normals, rows["uncertainty"], self._opening, self._friction, up
        )
        return [fill_vector(Point(), contact) for contact in grasp.contacts] if grasp else []


if __name__ == "__main__":
    rclpy.init()
    with contextlib.suppress(KeyboardInterrupt, ExternalShutdownException):
        rclpy.spin(GraspPicker())
