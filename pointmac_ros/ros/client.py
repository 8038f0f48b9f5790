"""Driving a private node over DDS, as a robot's pipeline would drive it."""

import subprocess
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import NamedTuple

import rclpy
from rclpy.node import Node
from sensor_msgs.msg import PointCloud2
from std_msgs.msg import Header

from pointmac_ros.completion.result import Status
from pointmac_ros.errors import InputError
from pointmac_ros.messages.pointcloud2 import view_cloud
from pointmac_ros.messages.records import COMPLETED_POINT, Records, labelled_records
from pointmac_ros.msg import CompletedObject, CompletedObjects
from pointmac_ros.pipeline.frame import Frame
from pointmac_ros.ros.outputs import cloud_of
from pointmac_ros.ros.process import private_process
from pointmac_ros.ros.watchdog import WARM_UP_SECONDS

FRAME_ID = "sensor"


class Reply(NamedTuple):
    """One object of the node's answer."""

    label: int
    status: Status
    steps: int
    size: tuple[float, float, float]
    records: Records

    @classmethod
    def of(cls, item: CompletedObject) -> "Reply":
        (status,) = (s for s in Status if getattr(CompletedObject, s.name) == item.status)
        size = item.box_size.x, item.box_size.y, item.box_size.z
        records = view_cloud(item.cloud, COMPLETED_POINT.names or ()).ravel()
        return cls(item.source_label, status, item.steps, size, records)


class Client:
    def __init__(self, node: Node, process: subprocess.Popen[bytes]) -> None:
        self._node, self._process = node, process
        self._answers: list[CompletedObjects] = []
        self._input = node.create_publisher(PointCloud2, "clusters", 1)
        node.create_subscription(CompletedObjects, "pointmac/objects", self._answers.append, 5)

    def ask(self, frame: Frame) -> tuple[list[Reply], float]:
        """The node's answer to a frame, and the seconds from publishing to receiving."""
        self._spin_until(self._input.get_subscription_count, WARM_UP_SECONDS)
        cloud = cloud_of(Header(frame_id=FRAME_ID), labelled_records(frame))
        # The node may not have discovered our subscription yet, so an answer can go unheard.
        for attempt in range(6):
            cloud.header.stamp = self._node.get_clock().now().to_msg()
            self._answers.clear()
            start = time.monotonic()
            self._input.publish(cloud)
            if self._spin_until(
                lambda: any(a.header == cloud.header for a in self._answers), 2**attempt
            ):
                seconds = time.monotonic() - start
                answer = next(a for a in self._answers if a.header == cloud.header)
                if answer.state != CompletedObjects.VALID:
                    raise InputError(f"the node failed on this scene: {answer.detail}")
                return [Reply.of(item) for item in answer.objects], seconds
        raise InputError("the node did not answer; its log is above")

    def _spin_until(self, done: Callable[[], object], seconds: float) -> bool:
        give_up = time.monotonic() + seconds
        while not done() and time.monotonic() < give_up:
            if self._process.poll() is not None:
                raise InputError("the node stopped; its log is above")
            rclpy.spin_once(self._node, timeout_sec=0.05)
        return bool(done())


@contextmanager
def private_node(parameters: Mapping[str, str]) -> Iterator[Client]:
    with private_process(parameters) as (node, process):
        yield Client(node, process)
