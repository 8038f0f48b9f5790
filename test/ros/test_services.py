"""The Complete service, stale output, and the reasons that the node gives for silence."""

from dataclasses import replace

import numpy as np
import pytest
from robot import hosting, node_command, running
from scans import SENSOR, can, seen

from pointmac_ros.pipeline.frame import Frame

CAN = Frame(seen(can()) - SENSOR)


@pytest.fixture(scope="module")
def robot(tmp_path_factory):
    command = node_command(reliability="reliable", steps=0, budget_ms=0, fixed_frame="camera")
    with running(tmp_path_factory.mktemp("node"), command) as robot:
        robot.ask(robot.cloud(CAN))
        yield robot


def complete(robot, **request):
    from pointmac_ros.srv import Complete

    return robot.call(Complete, "complete", **request)


def test_a_cloud_is_completed_on_request_and_not_published(robot):
    cloud = robot.cloud(CAN)
    reply = complete(robot, cloud=cloud, steps=2, timeout=60.0)
    (item,) = reply.objects.objects
    assert (reply.success, reply.points.header, item.steps) == (True, cloud.header, 2)
    assert reply.points.width == item.cloud.width > len(CAN.points)
    assert not robot.answer(cloud)


def test_without_a_cloud_it_waits_for_a_frame_stamped_after_the_request(robot):
    def feed(lag):
        cloud = robot.cloud(CAN)
        cloud.header.stamp = robot.node.get_clock().now().to_msg()
        cloud.header.stamp.sec -= lag[0]
        robot.input.publish(cloud)

    lag = [100]
    timer = robot.node.create_timer(0.2, lambda: feed(lag))
    late = complete(robot, timeout=3.0)
    lag[0], asked = 0, robot.node.get_clock().now().seconds_nanoseconds()
    reply = complete(robot, steps=1, timeout=60.0)
    robot.node.destroy_timer(timer)
    assert (late.success, "before the request" in late.message) == (False, True)
    assert (reply.points.header.stamp.sec, reply.points.header.stamp.nanosec) >= asked
    (asked_for,), streamed = reply.objects.objects, robot.heard["objects"]
    assert (asked_for.steps, asked_for.id) == (1, streamed[-1].objects[0].id)
    assert {(item.status, item.steps) for m in streamed for item in m.objects} == {(0, 0)}


def test_a_hasty_or_expired_request_leaves_the_stream_its_own_budget(robot):
    from pointmac_ros.srv import Complete

    client = robot.node.create_client(Complete, "pointmac/complete")
    robot.wait(client.service_is_ready)
    for count, request in enumerate(3 * [{"timeout": 0.01}, {"budget_ms": 0.001}]):
        reply = client.call_async(Complete.Request(**request))
        robot.pause(0.02)
        cloud = robot.cloud(CAN, f"frame{count}")  # another frame, so that no shape is kept
        cloud.header.stamp = robot.node.get_clock().now().to_msg()
        assert [item.status for item in robot.ask(cloud)[1].objects] == [0]
        robot.wait(reply.done)


def test_a_wrong_request_says_why(robot):
    torn = robot.cloud(CAN)
    torn.width += 1
    replies = complete(robot, cloud=torn), complete(robot, steps=-5), complete(robot, timeout=0.0)
    for reply, cause in zip(
        replies, ["its data has", "steps must be", "timeout must"], strict=True
    ):
        assert (reply.success, cause in reply.message) == (False, True)


def test_work_for_a_request_ends_with_its_timeout():
    from pointmac_ros.srv import Complete

    from pointmac_ros.pipeline.settings import Settings
    from pointmac_ros.ros.requests import Request

    requests = [Request(Complete.Request(budget_ms=ms), 0, 15.0, None) for ms in (0.0, 50.0, 9e3)]
    assert [r.applied_to(Settings(), start=13.0).budget_ms for r in requests] == [2000, 50, 2000]


def test_ids_and_velocity_reach_the_message(robot):
    frames = [replace(CAN, data=CAN.points + np.array([0, 0.02 * n, 0])) for n in range(5)]
    items = [robot.ask(robot.cloud(frame))[1].objects[0] for frame in frames]
    assert len({item.id for item in items}) == 1
    assert items[-1].velocity.twist.linear.y == pytest.approx(0.02, abs=0.01)
    assert items[-1].velocity.covariance[0] > 0


def test_when_input_stops_the_cloud_empties_and_diagnostics_say_why(robot):
    from rclpy.qos import qos_profile_sensor_data
    from sensor_msgs.msg import PointCloud2

    robot.ask(robot.cloud(CAN))
    robot.wait(lambda: robot.heard["objects"][-1].state == robot.heard["objects"][-1].STALE)
    empty = robot.wait(lambda: not robot.heard["points"][-1].width and robot.heard["points"][-1])
    assert (empty.header.frame_id, empty.point_step, len(empty.fields)) == ("camera", 36, 9)
    robot.diagnosis(lambda status: "its publisher is idle" in status.message)
    robot.node.destroy_publisher(robot.input)
    robot.diagnosis(lambda status: "nothing publishes" in status.message)
    robot.node.create_publisher(PointCloud2, "clusters", qos_profile_sensor_data)
    robot.diagnosis(lambda status: "incompatible QoS" in status.message)
    assert "set reliability to best_effort" in robot.log


def test_clouds_of_one_cluster_each_are_answered_as_one_frame(tmp_path):
    command = node_command(
        input="cluster_clouds", reliability="reliable", budget_ms=0, pairing_ms=400
    )
    with running(tmp_path, command) as robot:
        robot.ask(robot.cloud(CAN))
        clouds = [robot.cloud(Frame(CAN.points + np.array([0, n / 5, 0]))) for n in range(3)]
        for index, cloud in enumerate(clouds):
            cloud.header.stamp.sec, cloud.header.stamp.nanosec = 50, 1_000_000 * index
            robot.input.publish(cloud)
        assert len(robot.wait(lambda: robot.answer(clouds[0]))[1].objects) == 3


def test_parts_are_published_and_grasps_are_served_and_drawn(tmp_path):
    from pointmac_ros.msg import RecognisedParts
    from pointmac_ros.srv import FindGrasps
    from visualization_msgs.msg import MarkerArray

    np.save(tmp_path / "tin.npy", can(radius=0.03)[0])
    with hosting(parts=str(tmp_path), gravity_frame="camera", input_timeout=0) as robot:
        parts, drawn = [], []
        robot.node.create_subscription(RecognisedParts, "pointmac/parts", parts.append, 5)
        robot.node.create_subscription(MarkerArray, "pointmac/grasp_markers", drawn.append, 5)
        assert "no valid answer" in robot.call(FindGrasps, "find_grasps").message
        robot.wait(lambda: robot.ask(robot.cloud(Frame(seen(can(radius=0.03)) - SENSOR))) and parts)
        assert [(part.id, part.name) for part in parts[-1].parts] == [(1, "tin")]
        best, *others = robot.call(FindGrasps, "find_grasps").grasps
        assert (best.id, best.pose.header.frame_id, 0.06 < best.width < 0.09) == (1, "camera", True)
        assert len(robot.wait(lambda: drawn)[0].markers) == 2 + len(others)
        assert "above 0" in robot.call(FindGrasps, "find_grasps", opening=0.0).message
