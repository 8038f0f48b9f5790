"""The node, in another process or in this one, and a stand-in for the robot around it."""

import os
import shutil
import signal
import subprocess
import sys
import time
import uuid
from contextlib import contextmanager
from pathlib import Path

import pytest

pytest.importorskip("rclpy", reason="ROS 2 is not installed")
from pointmac_ros.ros.environment import require_ros

require_ros()

import rclpy
from diagnostic_msgs.msg import DiagnosticArray
from pointmac_ros.msg import CompletedObjects
from rclpy.executors import SingleThreadedExecutor
from rclpy.parameter import Parameter
from sensor_msgs.msg import PointCloud2
from std_msgs.msg import Header
from visualization_msgs.msg import MarkerArray

from pointmac_ros.messages.records import labelled_records
from pointmac_ros.ros.node import CompletionNode
from pointmac_ros.ros.outputs import cloud_of
from pointmac_ros.ros.watchdog import Watchdog

PREFIXES = [sys.prefix, *os.environ.get("AMENT_PREFIX_PATH", "").split(":")]
NODE = shutil.which("completion_node", path=":".join(f"{p}/lib/pointmac_ros" for p in PREFIXES))
POINTMAC = shutil.which("pointmac", path=":".join(f"{p}/bin" for p in PREFIXES))
TOPICS = {"points": PointCloud2, "objects": CompletedObjects, "markers": MarkerArray}


def node_command(**parameters):
    options = [word for name, value in parameters.items() for word in ("-p", f"{name}:={value}")]
    return [NODE, "--ros-args", *options]


class Robot:
    def __init__(self, node, process, log: Path | None):
        self.node, self.process, self._log = node, process, log
        self.heard = {topic: [] for topic in [*TOPICS, "diagnostics"]}
        self.input = node.create_publisher(PointCloud2, "clusters", 20)
        for topic, kind in TOPICS.items():
            node.create_subscription(kind, f"pointmac/{topic}", self.heard[topic].append, 50)
        node.create_subscription(DiagnosticArray, "/diagnostics", self._on_diagnostics, 10)
        self._executor, self._sent = SingleThreadedExecutor(context=node.context), 0
        self._executor.add_node(node)

    @property
    def log(self):
        return self._log.read_text() if self._log else "see the captured output"

    def wait(self, condition, seconds=400):  # a first start compiles the kernels
        give_up = time.monotonic() + seconds
        while not (result := condition()):
            assert not self.process or self.process.poll() is None, self.log
            assert time.monotonic() < give_up, self.log
            self._executor.spin_once(timeout_sec=0.05)
        return result

    def pause(self, seconds):
        until = time.monotonic() + seconds
        self.wait(lambda: time.monotonic() > until)

    def cloud(self, frame, frame_id="camera"):
        self._sent += 1
        header = Header(frame_id=frame_id)
        header.stamp.sec, header.stamp.nanosec = self._sent, 123_456_789
        return cloud_of(header, labelled_records(frame))

    def answer(self, cloud):
        """The three messages with the cloud's stamp and frame, or None if any is still to come."""
        header = {"markers": lambda m: m.markers[0].header}
        found = [
            [
                m
                for m in self.heard[topic]
                if header.get(topic, lambda m: m.header)(m) == cloud.header
            ]
            for topic in TOPICS
        ]
        return [messages[0] for messages in found] if all(found) else None

    def ask(self, cloud):
        """Publish until answered: discovery may still be under way."""
        self.wait(self.input.get_subscription_count)
        timer = self.node.create_timer(2.0, lambda: self.input.publish(cloud))
        self.input.publish(cloud)
        try:
            return self.wait(lambda: self.answer(cloud))
        finally:
            self.node.destroy_timer(timer)

    def diagnosis(self, condition=lambda status: True):
        """The next report that meets the condition, and its values."""
        self.heard["diagnostics"].clear()
        status = self.wait(lambda: next(filter(condition, self.heard["diagnostics"]), None), 30)
        return status, {entry.key: entry.value for entry in status.values}

    def fresh_diagnosis(self):
        """Not the next report, which may have been on its way already."""
        self.diagnosis()
        return self.diagnosis()

    def counts(self):
        """What diagnostics say became of the frames."""
        values = self.fresh_diagnosis()[1].items()
        return {k.split()[1]: int(v) for k, v in values if k.startswith(("frames", "messages"))}

    def call(self, kind, service, **request):
        client = self.node.create_client(kind, f"pointmac/{service}")
        self.wait(client.service_is_ready)
        future = client.call_async(kind.Request(**request))
        self.wait(future.done)
        return future.result()

    def host(self, node):
        self.pointmac = node
        self._executor.add_node(node)

    def stop(self, number=signal.SIGINT):
        os.killpg(self.process.pid, number)  # the whole group, as a terminal's Ctrl-C does
        return self.process.wait(30)

    def _on_diagnostics(self, report):
        ours = self.node.get_namespace().lstrip("/")
        self.heard["diagnostics"] += [s for s in report.status if s.name.startswith(ours)]


@contextmanager
def running(folder, command, namespace_option="-r __ns:={}"):
    """Run a command from `folder`, outside the checkout, in a namespace of its own."""
    namespace, log, context = f"/test_{uuid.uuid4().hex}", folder / "node.log", rclpy.Context()
    rclpy.init(context=context)
    node = rclpy.create_node("robot", namespace=namespace, context=context)
    command = [*command, *namespace_option.format(namespace).split()]
    with log.open("w") as file:
        process = subprocess.Popen(
            command, cwd=folder, stdout=file, stderr=file, start_new_session=True
        )
    try:
        yield Robot(node, process, log)
    finally:
        if process.poll() is None:
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()
        node.destroy_node()
        rclpy.shutdown(context=context)


@contextmanager
def hosting(**parameters):
    """An active node, `robot.pointmac`, whose callbacks run only while the robot waits."""
    namespace, context = f"/test_{uuid.uuid4().hex}", rclpy.Context()
    rclpy.init(context=context)
    usual = {"device": "cpu", "threads": 1, "reliability": "reliable", "budget_ms": 0, "steps": 0}
    overrides = [Parameter(name, value=value) for name, value in (usual | parameters).items()]
    where = {"namespace": namespace, "context": context}
    robot = Robot(rclpy.create_node("robot", **where), None, None)
    robot.watchdog = Watchdog()
    robot.host(CompletionNode(robot.watchdog, parameter_overrides=overrides, **where))
    (diagnostics,) = robot.pointmac.timers
    diagnostics.timer_period_ns = 100_000_000  # tests wait for many reports
    try:
        assert robot.pointmac.autostart()
        yield robot
    finally:
        robot.pointmac.release()
        robot.pointmac.destroy_node()
        robot.node.destroy_node()
        rclpy.shutdown(context=context)
