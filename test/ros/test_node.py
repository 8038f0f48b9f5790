"""What the running node answers, over real DDS."""

from dataclasses import replace

import numpy as np
import pytest
from robot import node_command, running
from scans import SENSOR, can, glimpse_of, mean_distance, seen
from scipy.spatial.transform import Rotation

from pointmac_ros.formats.records import vectors
from pointmac_ros.messages.pointcloud2 import view_cloud
from pointmac_ros.messages.records import COMPLETED_POINT
from pointmac_ros.pipeline.frame import Frame

CAN = Frame(seen(can()) - SENSOR)


@pytest.fixture(scope="module")
def robot(tmp_path_factory):
    command = node_command(
        reliability="reliable",
        budget_ms=0,
        ignore_labels=[0],
        gravity_frame="camera",
        tracking=False,
        input_timeout=0,
    )
    with running(tmp_path_factory.mktemp("node"), command) as robot:
        robot.ask(robot.cloud(CAN))
        yield robot


def records_of(cloud):
    return view_cloud(cloud, COMPLETED_POINT.names).ravel()


def test_a_labelled_scene_comes_back_whole(robot, tabletop):
    cloud = robot.cloud(tabletop.frame)
    points, objects, markers = robot.ask(cloud)
    assert points.header == objects.header == cloud.header
    assert [item.id for item in objects.objects] == list(tabletop.surfaces)
    records, errors = records_of(points), []
    for item in objects.objects:
        own, truth = records[records["label"] == item.id], tabletop.surfaces[item.id]
        measured = tabletop.frame.points[tabletop.frame.labels == item.source_label]
        errors.append([mean_distance(truth, measured), mean_distance(truth, vectors(own))])
        assert (item.status, item.last_seen) == (item.COMPLETED, cloud.header.stamp)
        assert records_of(item.cloud).tolist() == own.tolist()
        assert mean_distance(vectors(own[own["observed"] == 1]), measured) < 1e-6
        assert_box_holds(item, vectors(own), own["observed"] == 1)
    before, after = np.transpose(errors)
    assert after.mean() <= 0.6 * before.mean()
    assert (after < before).all()
    assert [m.text for m in markers.markers if m.ns == "ids"] == ["1", "2", "3", "4", "5"]


def assert_box_holds(item, points, observed):
    centre, turn, size = item.box_pose.position, item.box_pose.orientation, item.box_size
    rotation = Rotation.from_quat([turn.x, turn.y, turn.z, turn.w])
    reach = 2 * np.abs(rotation.inv().apply(points - [centre.x, centre.y, centre.z]))
    held = (reach < np.array([size.x, size.y, size.z]) + 1e-5).all(1)
    assert held[observed].all() and held.mean() > 0.9
    assert np.quantile(reach, 0.99, axis=0) == pytest.approx([size.x, size.y, size.z], rel=0.2)
    assert rotation.apply([0, 0, 1]) == pytest.approx([0, 0, 1])


def test_an_unlabelled_cloud_is_one_object(robot):
    points, objects, _ = robot.ask(robot.cloud(CAN))
    assert [item.has_source_label for item in objects.objects] == [False]
    truth = can()[0] - SENSOR
    assert mean_distance(truth, vectors(records_of(points))) <= 0.6 * mean_distance(
        truth, CAN.points
    )


def test_shapes_that_are_mostly_a_guess_are_listed(robot):
    from pointmac_ros.msg import GuessedObjects

    heard, glimpse = [], glimpse_of(can()).points - SENSOR + [0, 0.4, 0]
    labels = np.repeat([3, 7], [len(CAN.points), len(glimpse)])
    frame = Frame(np.r_[CAN.points, glimpse], labels)
    robot.node.create_subscription(GuessedObjects, "pointmac/guesses", heard.append, 5)
    robot.wait(lambda: robot.ask(robot.cloud(frame)) and heard)
    assert list(heard[-1].ids) == [7]


def test_an_empty_frame_is_answered_and_clears_the_markers(robot):
    points, objects, markers = robot.ask(robot.cloud(Frame(np.zeros((0, 3)))))
    assert (points.width, len(points.fields), objects.state, objects.objects) == (
        0,
        9,
        objects.VALID,
        [],
    )
    assert [marker.action for marker in markers.markers] == [markers.markers[0].DELETEALL]


def test_a_bad_cluster_comes_back_as_measured_beside_a_good_one(robot):
    points = np.r_[[[1, 1, 1], [np.nan, 1, 1], [1, np.inf, 1]], CAN.points]
    labels = np.r_[[4, 4, 4], np.full(len(CAN.points), 4_000_000_000)]
    bad, good = robot.ask(robot.cloud(Frame(points, labels)))[1].objects
    assert (bad.status, vectors(records_of(bad.cloud)).tolist()) == (
        bad.TOO_FEW_POINTS,
        [[1, 1, 1]],
    )
    assert (good.status, good.id) == (good.COMPLETED, 4_000_000_000)


def test_malformed_messages_are_dropped_with_a_throttled_line_for_each_cause(robot):
    short, flat = robot.cloud(CAN), robot.cloud(CAN)
    short.data, flat.fields = short.data[:-1], flat.fields[:2]
    for _ in range(5):
        robot.input.publish(short)
    robot.wait(lambda: "dropped a frame: its data has" in robot.log)
    robot.input.publish(flat)
    robot.diagnosis(
        lambda status: "no field named z" in status.message and status.level == status.WARN
    )
    assert robot.log.count("dropped a frame") == 2
    assert robot.ask(robot.cloud(CAN))[0].width > len(CAN.points)
    assert not robot.answer(short)
    assert {m.state for m in robot.heard["objects"] if m.header == short.header} == {2}


def test_a_flood_skips_to_the_newest_frame(robot):
    crowd = np.concatenate([CAN.points + np.array([0, n / 5, 0]) for n in range(12)])
    frame, clouds = Frame(crowd, 1 + np.arange(len(crowd)) // len(CAN.points)), []

    def send():
        clouds.append(robot.cloud(frame))
        robot.input.publish(clouds[-1])

    # Paced, since DDS would thin a single burst before the node could count it.
    timer = robot.node.create_timer(0.02, send)
    robot.wait(lambda: "frames for newer ones" in robot.log)
    robot.node.destroy_timer(timer)
    robot.wait(lambda: robot.answer(clouds[-1]))
    assert not all(map(robot.answer, clouds))
    counts = robot.counts()
    assert counts.pop("received") + counts["lost"] == sum(counts.values())


def test_without_its_transform_it_still_completes_and_says_so(robot):
    (item,) = robot.ask(robot.cloud(CAN, frame_id="elsewhere"))[1].objects
    assert item.status == item.COMPLETED
    robot.wait(lambda: "without a transform from 'camera' to 'elsewhere'" in robot.log)


def test_gravity_and_the_sensor_come_from_tf(tmp_path):
    tf2_ros = pytest.importorskip("tf2_ros", reason="tf2_ros is not among the ROS wheels")
    from geometry_msgs.msg import TransformStamped

    turn, shift = Rotation.from_euler("xz", [2.0, 0.7]), np.array([3.0, -2, 1])
    transform = TransformStamped(child_frame_id="level")
    transform.header.frame_id = "tilted"
    place, spin = transform.transform.translation, transform.transform.rotation
    (place.x, place.y, place.z), (spin.x, spin.y, spin.z, spin.w) = shift, turn.as_quat()
    command = node_command(budget_ms=0, gravity_frame="level", sensor_frame="level")
    with running(tmp_path, command) as robot:
        broadcaster = tf2_ros.StaticTransformBroadcaster(robot.node)
        broadcaster.sendTransform(transform)
        level = vectors(records_of(robot.ask(robot.cloud(CAN, "level"))[0]))
        tilted = replace(CAN, data=turn.apply(CAN.points) + shift)

        def error():
            found = vectors(records_of(robot.ask(robot.cloud(tilted, "tilted"))[0]))
            return mean_distance(found, turn.apply(level) + shift)

        # A node that has just started may answer before it has heard /tf_static.
        # Free space is binned along the cloud's axes, which costs 0.2 mm. A lost hint costs 1 mm.
        robot.wait(lambda: error() < 5e-4, seconds=20)
