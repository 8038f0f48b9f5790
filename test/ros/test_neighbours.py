"""The adapters, with their neighbours' real packages. None of those is among the ROS wheels."""

import subprocess
import sys
from pathlib import Path

import feeds
import numpy as np
import pytest
from robot import node_command, running
from stage import CAN, CARTON, shoot

from pointmac_ros.geometry.boxes import Box
from pointmac_ros.messages.collision import outline_of
from pointmac_ros.messages.geometry import fill_pose, vector_of
from pointmac_ros.pipeline.settings import INPUTS

SHAPES = [CAN.moved([0, -0.1, 0]), CARTON.moved([0, 0.1, 0])]
SHOT = shoot(SHAPES)
COMMON = {"reliability": "reliable", "budget_ms": 0, "steps": 0, "gravity_frame": "world"}
TYPES = {
    "depth_mask": ["sensor_msgs/Image", "sensor_msgs/Image", "sensor_msgs/CameraInfo"],
    "depth_yolo": ["sensor_msgs/Image", "yolo_msgs/DetectionArray", "sensor_msgs/CameraInfo"],
    "boxes": ["sensor_msgs/PointCloud2", "vision_msgs/Detection3DArray"],
    "autoware": ["tier4_perception_msgs/DetectedObjectsWithFeature"],
}


def needed(module):
    return pytest.importorskip(module, reason=f"{module.partition('.')[0]} is not installed")


def real(name, bag):
    """A real message with a plain object's values. A field that it lacks is an error."""
    package, kind = name.split("/")
    message = getattr(needed(f"{package}.msg"), kind)()
    for field, value in vars(bag).items():
        declared = message.get_fields_and_field_types()[field].removeprefix("sequence<").rstrip(">")
        if "/" in declared:
            value = (
                [real(declared, v) for v in value]
                if isinstance(value, list)
                else real(declared, value)
            )
        setattr(message, field, np.array(value, float) if field in ("k", "p") else value)
    return message


def place_camera(robot):
    from geometry_msgs.msg import Pose, TransformStamped, Vector3

    pose, message = Pose(), TransformStamped(child_frame_id="camera")
    fill_pose(pose, Box(SHOT.pose.translation, SHOT.pose.rotation, np.ones(3)))
    message.header.frame_id, message.transform.rotation = "world", pose.orientation
    message.transform.translation = Vector3(**dict(zip("xyz", SHOT.pose.translation, strict=True)))
    robot.broadcaster = needed("tf2_ros").StaticTransformBroadcaster(robot.node)
    robot.broadcaster.sendTransform(message)
    robot.wait(robot.broadcaster.pub_tf.get_subscription_count)


class Feeder:
    def __init__(self, robot, input, messages):
        self._robot, self._messages = robot, messages
        robot.node.destroy_publisher(robot.input)  # Autoware's topic has its name, not its type
        topics = zip(messages, INPUTS[input], strict=True)
        self._publishers = [robot.node.create_publisher(type(m), name, 40) for m, name in topics]
        robot.wait(lambda: all(p.get_subscription_count() for p in self._publishers))

    def send(self, *seconds):
        for publisher, message, sec in zip(self._publishers, self._messages, seconds, strict=False):
            message.header.stamp.sec = sec
            publisher.publish(message)

    def answer(self, sec):
        timer = self._robot.node.create_timer(1.0, lambda: self.send(sec, sec, sec))
        objects = self._robot.wait(
            lambda: (
                self._robot.answer(self._messages[0])
                if self._messages[0].header.stamp.sec == sec
                else None
            )
        )[1]
        self._robot.node.destroy_timer(timer)
        return objects.objects


def messages_for(input):

    return list(map(real, TYPES[input], feeds.feeds(SHOT, SHAPES)[input]))


@pytest.mark.parametrize("input", TYPES)
def test_the_real_messages_give_the_objects(tmp_path, input):
    messages, vision = messages_for(input), needed("vision_msgs.msg")
    with running(tmp_path, node_command(input=input, publish_detections=True, **COMMON)) as robot:
        heard = []
        robot.node.create_subscription(
            vision.Detection3DArray, "pointmac/detections", heard.append, 5
        )
        place_camera(robot)
        feeder = Feeder(robot, input, messages)
        feeder.answer(1)
        objects = feeder.answer(2)
        detections = robot.wait(lambda: [m for m in heard if m.header.stamp.sec == 2])[0].detections
    centres = [SHOT.pose.apply(vector_of(item.box_pose.position)) for item in objects]
    np.testing.assert_allclose(centres, [[0, -0.1, 0.06], [0, 0.1, 0.09]], atol=0.015)
    assert [(d.id, d.bbox.center, d.results[0].hypothesis.class_id) for d in detections] == [
        (str(item.id), item.box_pose, item.class_name) for item in objects
    ]


def test_stamps_that_never_pair_are_explained_and_a_looping_bag_goes_on(tmp_path):
    messages = messages_for("depth_mask")
    with running(tmp_path, node_command(input="depth_mask", **COMMON)) as robot:
        feeder, seconds = Feeder(robot, "depth_mask", messages), iter(range(1000, 9000))
        timer = robot.node.create_timer(
            0.05, lambda: feeder.send(sec := next(seconds), sec + 9000, 0)
        )
        robot.diagnosis(lambda status: "stamps never pair" in status.message)
        robot.node.destroy_timer(timer)
        assert len(feeder.answer(5)) == 2


class MoveGroup:
    """Answers for a planning scene as MoveIt's monitor does, with the real messages."""

    def __init__(self, robot):
        self.kinds, service = needed("moveit_msgs.msg"), needed("moveit_msgs.srv").GetPlanningScene
        self.world, self.attached, self.diffs = {}, [], []
        self._monitor = robot.node.create_publisher(
            self.kinds.PlanningScene, "monitored_planning_scene", 9
        )
        robot.node.create_subscription(self.kinds.PlanningScene, "planning_scene", self._apply, 9)
        robot.node.create_service(service, "get_planning_scene", self._tell)

    def attach(self, name):
        item = self.world.pop(name)
        self.attached = [self.kinds.AttachedCollisionObject(link_name="world", object=item)]
        diff = self.kinds.PlanningScene(is_diff=True)
        diff.robot_state.attached_collision_objects = self.attached
        self._monitor.publish(diff)

    def _apply(self, diff):
        self.diffs.append(diff)
        for item in diff.world.collision_objects:
            if item.operation == item.REMOVE:
                del self.world[item.id]
            else:
                self.world[item.id] = item
        self._monitor.publish(diff)

    def _tell(self, request, response):
        response.scene.world.collision_objects = list(self.world.values())
        response.scene.robot_state.attached_collision_objects = self.attached
        return response


@pytest.mark.parametrize("shape", ["mesh", "box"])
def test_the_planning_scene_follows_a_pick(tmp_path, shape):
    needed("moveit_msgs"), needed("tf2_ros")
    from pointmac_ros.srv import RemoveObjects
    from std_srvs.srv import SetBool

    scene = {"planning_scene": True, "fixed_frame": "world", "collision_shape": shape}
    with running(tmp_path, node_command(ignore_labels=[0], **COMMON | scene)) as robot:

        def look():
            return robot.ask(robot.cloud(SHOT.cloud()))[1].objects

        place_camera(robot)
        assert [item.collision_id for item in look()] == ["", ""]
        moveit = MoveGroup(robot)
        robot.wait(lambda: all(item.collision_id for item in look()) and moveit.diffs)
        (diff,), (can, carton) = moveit.diffs, [item.collision_id for item in look()]
        assert diff.is_diff and diff.robot_state.is_diff
        assert {item.header.frame_id for item in diff.world.collision_objects} == {"world"}
        outline = outline_of(moveit.world[can])
        assert outline.min(0) == pytest.approx([-0.04, -0.14, 0], abs=0.02)
        assert outline.max(0) == pytest.approx([0.04, -0.06, 0.13], abs=0.02)

        moveit.attach(can)
        robot.wait(lambda: not look()[0].collision_id)
        assert robot.call(SetBool, "planning_scene/pause", data=True).success
        assert robot.call(RemoveObjects, "planning_scene/remove").removed == [carton]
        robot.wait(lambda: look() and not moveit.world)
        assert not any(item.collision_id for item in look())
        robot.call(SetBool, "planning_scene/pause", data=False)
        robot.wait(lambda: look() and moveit.world)
        assert list(moveit.world) == [carton]


def test_the_example_picks_a_grasp(tmp_path):
    needed("sensor_msgs_py"), needed("tf2_ros")
    from visualization_msgs.msg import MarkerArray

    example = [sys.executable, str(Path(__file__).parents[2] / "examples/pick_grasp.py")]
    with running(tmp_path, node_command(ignore_labels=[0], **COMMON)) as robot:
        heard, namespace = [], f"__ns:={robot.node.get_namespace()}"
        robot.node.create_subscription(MarkerArray, "grasps", heard.append, 5)
        place_camera(robot)
        with subprocess.Popen([*example, "--ros-args", "-r", namespace], cwd=tmp_path) as picker:
            try:
                robot.wait(lambda: robot.ask(robot.cloud(SHOT.cloud())) and heard)
            finally:
                picker.kill()
    widths = [np.linalg.norm(np.subtract(*map(vector_of, m.points))) for m in heard[-1].markers[1:]]
    assert widths == pytest.approx([0.07, 0.06], abs=0.012)
