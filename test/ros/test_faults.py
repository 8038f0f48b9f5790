"""Faults and overload that the node survives, with the node in this process."""

import gc
import threading
import weakref
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from robot import hosting
from scans import SENSOR, can, seen

from pointmac_ros.pipeline.frame import Frame
from pointmac_ros.pipeline.pipeline import Pipeline
from pointmac_ros.pipeline.settings import Settings

CAN = Frame(seen(can(1500)) - SENSOR)
PROCESS = Pipeline.complete


@pytest.fixture(scope="module")
def robot():
    with hosting(input_timeout=0) as robot:
        robot.ask(robot.cloud(CAN))
        yield robot


@pytest.fixture
def gate(monkeypatch):
    """Holds every frame until it is set. `stamps` are those of the frames that reached it."""
    gate = threading.Event()
    gate.stamps = []

    def process(pipeline, frame, **rest):
        gate.stamps.append(int(frame.stamp))
        gate.wait(60)
        return PROCESS(pipeline, frame, **rest)

    monkeypatch.setattr(Pipeline, "complete", process)
    yield gate
    gate.set()


def send(robot):
    """Publish, and let the node read it."""
    counts = robot.pointmac.health._statistics.counts
    before = counts["received"]
    robot.input.publish(cloud := robot.cloud(CAN))
    robot.wait(lambda: counts["received"] > before)
    return cloud


def changes(robot, before):
    return {name: n - before[name] for name, n in robot.counts().items() if n != before[name]}


def set_parameters(robot, **values):
    from rclpy.parameter import Parameter

    robot.pointmac.set_parameters([Parameter(name, value=v) for name, v in values.items()])


def requester(robot):
    from pointmac_ros.srv import Complete

    client = robot.node.create_client(Complete, "pointmac/complete")
    robot.wait(client.service_is_ready)

    def request(timeout):
        cloud = robot.cloud(CAN)
        future = client.call_async(Complete.Request(cloud=cloud, timeout=timeout))
        future.stamp = cloud.header.stamp.sec
        waiting = robot.pointmac._requests._waiting
        robot.wait(
            lambda: future.done() or cloud.header in [r.message.cloud.header for r in waiting]
        )
        return future

    return request


def fail_next(robot, monkeypatch, error):
    def process(*_, **__):
        raise error

    with monkeypatch.context() as patch:
        patch.setattr(Pipeline, "complete", process)
        robot.input.publish(cloud := robot.cloud(CAN))
        (answer,) = robot.wait(
            lambda: [m for m in robot.heard["objects"] if m.header == cloud.header]
        )
    return answer


def test_an_exception_costs_one_frame(robot, monkeypatch):
    before = robot.counts()
    failure = fail_next(robot, monkeypatch, ZeroDivisionError("division by zero"))
    assert (failure.state, failure.detail) == (failure.FAILED, "division by zero")
    status, _ = robot.fresh_diagnosis()
    assert (status.level, "division by zero" in status.message) == (status.ERROR, True)
    assert robot.ask(robot.cloud(CAN))[0].width > len(CAN.points)
    assert all(cloud.header != failure.header for cloud in robot.heard["points"])
    assert changes(robot, before) == {"received": 2, "failed": 1, "answered": 1}


def test_a_message_cut_short_as_in_a_damaged_bag_costs_only_itself(robot):
    from rclpy.serialization import serialize_message

    before, whole = robot.counts(), serialize_message(robot.cloud(CAN))
    for length in (10, 60, len(whole) - 100):
        robot.input.publish(whole[:length])
        robot.pause(0.05)
    assert robot.ask(robot.cloud(CAN))[0].width > len(CAN.points)
    lost = {"lost": 3} if is_numbered() else {}
    assert changes(robot, before) == {"received": 1, "answered": 1} | lost


def test_cuda_errors_that_pass_and_other_errors_that_persist_end_nothing(robot, monkeypatch):
    for _ in range(2):
        for error in 2 * [RuntimeError("CUDA out of memory")] + 3 * [KeyError("a bug")]:
            fail_next(robot, monkeypatch, error)
        robot.ask(robot.cloud(CAN))
    assert robot.watchdog.should_go_on()


def test_a_slow_frame_with_no_budget_is_no_hang(robot, gate):
    set_parameters(robot, hang_timeout=0.1)
    cloud = send(robot)
    robot.wait(lambda: gate.stamps)
    robot.pause(0.3)
    assert robot.watchdog.should_go_on()
    set_parameters(robot, hang_timeout=120.0)
    gate.set()
    robot.wait(lambda: robot.answer(cloud))


def test_a_stuck_worker_shows_at_once_and_the_last_answer_goes_stale(robot, gate):
    gate.set()
    robot.ask(robot.cloud(CAN))
    gate.clear(), gate.stamps.clear()
    set_parameters(robot, budget_ms=1.0)
    cloud = send(robot)
    robot.wait(lambda: gate.stamps)
    set_parameters(robot, budget_ms=0.0, input_timeout=0.1)
    robot.diagnosis(lambda report: "s late with a frame" in report.message)
    robot.wait(lambda: robot.heard["objects"][-1].detail == "the worker is stuck", 5)
    set_parameters(robot, input_timeout=0.0)
    gate.set()
    robot.wait(lambda: robot.answer(cloud))


def test_an_overloaded_node_keeps_only_the_newest_frame_and_counts_the_rest(robot, gate):
    before, first = robot.counts(), send(robot)
    robot.wait(lambda: gate.stamps)
    for _ in range(3):
        send(robot)
    for _ in range(4):  # the node is not spinning, so DDS overwrites these
        robot.input.publish(robot.cloud(CAN))
    last = send(robot)
    gate.set()
    robot.wait(lambda: robot.answer(last))
    assert gate.stamps == [first.header.stamp.sec, last.header.stamp.sec]
    counted = changes(robot, before)
    assert counted["received"] == 2 + counted["skipped"]
    if is_numbered():
        assert counted["lost"] >= 4
        assert counted["received"] + counted["lost"] == 9


def is_numbered():
    from rclpy.subscription import Subscription

    return hasattr(Subscription, "CallbackType")


def test_a_second_publisher_and_a_restarted_one_are_no_losses(robot):
    before, first = robot.counts(), robot.input
    second = robot.node.create_publisher(first.msg_type, "clusters", 20)
    for robot.input in (second, first, second, first):
        robot.ask(robot.cloud(CAN))
    robot.node.destroy_publisher(second)
    robot.ask(robot.cloud(CAN))
    robot.node.destroy_publisher(first)
    robot.input = robot.node.create_publisher(first.msg_type, "clusters", 20)
    robot.ask(robot.cloud(CAN))
    assert changes(robot, before) == {"received": 6, "answered": 6}


def test_requests_that_timed_out_are_skipped_and_the_rest_are_served_in_order(robot, gate):
    request = requester(robot)
    in_hand = request(60.0)
    robot.wait(lambda: gate.stamps)
    hasty = request(0.2)
    robot.wait(hasty.done)
    assert "no answer in 0.2 s" in hasty.result().message
    patient = [request(60.0) for _ in range(17)]
    gate.set()
    robot.wait(lambda: all(future.done() for future in patient))
    served = [future.stamp for future in patient if future.result().success]
    refusals = {future.result().message for future in patient} - {""}
    assert (len(served), refusals) == (15, {"16 requests are waiting already"})
    assert gate.stamps == [in_hand.stamp, *served]


def test_deactivating_counts_the_waiting_frame_and_drops_the_waiting_requests(robot, gate):
    before, request, in_hand = robot.counts(), requester(robot), send(robot)
    robot.wait(lambda: gate.stamps)
    send(robot)
    waiting = request(60.0)
    robot.wait(lambda: len(gate.stamps) == 2)
    threading.Timer(0.5, gate.set).start()
    robot.pointmac.trigger_deactivate()
    robot.pointmac.trigger_activate()
    robot.wait(waiting.done)
    assert waiting.result().message == "the node was deactivated"
    assert changes(robot, before) == {"received": 2, "answered": 1, "skipped": 1}
    assert gate.stamps == [in_hand.header.stamp.sec, waiting.stamp]
    assert robot.heard["objects"][-1].state == robot.heard["objects"][-1].STALE


def test_diagnostics_say_when_the_budget_keeps_leaving_no_room_to_adapt(robot, monkeypatch):
    def without_steps(pipeline, frame, arrival, settings):
        return PROCESS(pipeline, frame, arrival=arrival, settings=replace(settings, steps=0))

    def warns_after(*frames):
        for frame in frames:
            robot.ask(robot.cloud(frame))
        return "no room to adapt" in robot.fresh_diagnosis()[0].message

    set_parameters(robot, steps=2, tracking=False)
    with monkeypatch.context() as patch:
        patch.setattr(Pipeline, "complete", without_steps)
        assert not warns_after(*4 * [CAN], Frame(np.zeros((0, 3))), Frame(CAN.points[:3]))
        assert warns_after(CAN)
    assert not warns_after(CAN)
    assert 0 < float(robot.diagnosis()[1]["mean steps"]) < 2
    set_parameters(robot, steps=0, tracking=True)


def test_non_finite_points_and_the_input_rate_are_reported(robot):
    cloud = robot.cloud(Frame(np.r_[CAN.points, [[np.inf, 0, 1], [0, np.nan, 1]]]))
    assert cloud.is_dense
    robot.heard["diagnostics"].clear()
    robot.ask(cloud)
    robot.pause(0.3)
    entries = [entry for report in robot.heard["diagnostics"] for entry in report.values]
    assert max(float(entry.value) for entry in entries if entry.key == "input rate Hz") > 0
    assert robot.fresh_diagnosis()[1]["non-finite points"] == "2"


def test_a_cloud_of_ten_megabytes_arrives_when_input_is_reliable(robot):
    points = np.r_[CAN.points, np.full((850_000, 3), np.nan)]
    (item,) = robot.ask(robot.cloud(Frame(points)))[1].objects
    assert item.status == item.COMPLETED


def test_by_default_the_subscription_matches_its_publishers():
    from rclpy.qos import ReliabilityPolicy, qos_profile_sensor_data

    def subscribed_as(policy):
        found = robot.node.get_subscriptions_info_by_topic(robot.input.topic_name)
        return [info.qos_profile.reliability for info in found] == [policy]

    with hosting(reliability=Settings().reliability) as robot:
        vga = Frame(np.r_[CAN.points, np.full((640 * 480, 3), np.nan)])
        assert robot.ask(robot.cloud(vga))[0].width > len(CAN.points)
        assert subscribed_as(ReliabilityPolicy.RELIABLE)
        reliable = robot.input
        robot.input = robot.node.create_publisher(
            reliable.msg_type, "clusters", qos_profile_sensor_data
        )
        assert robot.ask(robot.cloud(CAN))[0].width > len(CAN.points)
        robot.node.destroy_publisher(robot.input)
        robot.input = reliable
        robot.wait(lambda: subscribed_as(ReliabilityPolicy.RELIABLE), 30)


def test_a_raw_frame_with_no_table_is_answered_and_is_not_malformed():
    bush = Frame(np.random.default_rng(0).uniform([0.4, -0.3, -0.3], [1, 0.3, 0.3], (5000, 3)))
    with hosting(input="raw", cloud="clusters", input_timeout=0) as robot:
        robot.ask(robot.cloud(Frame(np.zeros((0, 3)))))
        before = robot.counts()
        robot.input.publish(robot.cloud(bush))
        (answer,) = robot.wait(lambda: [m for m in robot.heard["objects"] if m.state == m.FAILED])
        assert "no table or ground" in answer.detail
        assert changes(robot, before) == {"received": 1, "failed": 1}


def test_a_request_in_hand_holds_up_neither_frames_nor_going_stale(robot, monkeypatch):
    release = threading.Event()

    def slow_for_requests(pipeline, frame, arrival, settings):
        assert settings.tracking or release.wait(120)
        return PROCESS(pipeline, frame, arrival=arrival, settings=settings)

    monkeypatch.setattr(Pipeline, "complete", slow_for_requests)
    reply = requester(robot)(120.0)
    robot.ask(robot.cloud(CAN))
    set_parameters(robot, input_timeout=0.1)
    robot.wait(lambda: robot.heard["objects"][-1].detail == "input has stopped", 60)
    set_parameters(robot, input_timeout=0.0)
    assert not reply.done()
    release.set()
    robot.wait(reply.done)
    assert reply.result().success


def holdings(node):
    kinds = ("publishers", "subscriptions", "services", "clients", "timers", "waitables")
    entities = {kind: len(list(getattr(node, kind))) for kind in kinds}
    threads = {thread.name for thread in threading.enumerate()}
    return entities, threads, len(list(Path("/proc/self/fd").iterdir()))


def test_lifecycle_cycles_leak_nothing(monkeypatch):
    made, warm_up = [], Pipeline.warm_up

    def remembered(pipeline):
        made.append(weakref.ref(pipeline))
        pipeline.cycle = pipeline  # so that only a collection can free it
        if len(made) == 2:
            raise RuntimeError("this configure fails")
        warm_up(pipeline)

    monkeypatch.setattr(Pipeline, "warm_up", remembered)
    with ExitStack() as stack:
        robot = stack.enter_context(hosting(gravity_frame="camera"))
        gc.disable()
        stack.callback(gc.enable)
        node, held = robot.pointmac, []
        for cycle in range(3):
            assert not cycle or node.autostart() or node.autostart()
            robot.ask(robot.cloud(CAN))
            node.trigger_deactivate(), node.trigger_cleanup()
            assert [pipeline() for pipeline in made] == len(made) * [None]
            robot.pause(0.2)
            gc.collect()
            buffers = [o for o in gc.get_objects() if type(o).__module__ == "tf2_ros.buffer"]
            held.append((holdings(node), len(buffers)))
    assert (len(made), held[1], held[2], len(buffers)) == (4, held[0], held[0], 0)


def test_a_looping_bag_gets_its_transforms_and_fresh_tracks():
    tf2_ros = pytest.importorskip("tf2_ros", reason="tf2_ros is not among the ROS wheels")
    from geometry_msgs.msg import TransformStamped

    with hosting(fixed_frame="odom", transform_wait_ms=300) as robot:
        broadcaster, ids = tf2_ros.TransformBroadcaster(robot.node), []
        robot.wait(broadcaster.pub_tf.get_subscription_count)
        for _ in range(3):
            for sec in (10, 11, 12, 13, 100):  # ends later than tf2 remembers
                cloud, transform = robot.cloud(CAN), TransformStamped(child_frame_id="camera")
                cloud.header.stamp.sec, cloud.header.stamp.nanosec = sec, len(ids)
                transform.header.frame_id, transform.header.stamp = "odom", cloud.header.stamp
                broadcaster.sendTransform(transform)
                robot.pause(0.02)
                (item,) = robot.ask(cloud)[1].objects
                if sec == 13:
                    assert item.velocity.covariance[0] > 0  # which needs the transforms
            ids.append(item.id)
    assert len(set(ids)) == 3


def test_degenerate_clusters_give_rviz_only_finite_markers(robot):
    line = np.linspace([1, 0, 0], [1.2, 0, 0], 200)
    plane = np.random.default_rng(0).random((300, 3)) * [0.2, 0.2, 0] + [1, 1, -0.3]
    parts = [line, plane, np.ones((50, 3)), [[2, 2, 2]], [[1, 1, np.nan]]]
    labels = np.repeat(np.arange(len(parts)), [len(part) for part in parts])
    _, objects, markers = robot.ask(robot.cloud(Frame(np.concatenate(parts), labels)))
    assert len(objects.objects) == 4 < len(markers.markers)
    for marker in markers.markers:
        turn = marker.pose.orientation
        vectors = [marker.pose.position, turn, marker.scale, *marker.points]
        assert np.isfinite([[v.x, v.y, v.z, turn.w] for v in vectors]).all()
