"""A private node in a process of its own, driven over DDS as a robot would drive it."""

import array
import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any, NamedTuple

import rclpy
from rclpy.node import Node
from rclpy.signals import SignalHandlerOptions
from sensor_msgs.msg import CameraInfo, Image
from std_msgs.msg import Header

from pointmac_ros.completion.result import Status
from pointmac_ros.errors import InputError
from pointmac_ros.formats.records import Records
from pointmac_ros.geometry.depth_image import DepthImage
from pointmac_ros.messages.pointcloud2 import view_cloud
from pointmac_ros.messages.records import COMPLETED_POINT, labelled_records
from pointmac_ros.msg import CompletedObject, CompletedObjects
from pointmac_ros.pipeline.frame import Frame
from pointmac_ros.ros.outputs import cloud_of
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
        self._answers: list[tuple[float, Any]] = []
        self._publishers: dict[str, Any] = {}
        node.create_subscription(
            CompletedObjects,
            "pointmac/objects",
            lambda m: self._answers.append((time.monotonic(), m)),
            5,
        )

    def ask(self, frame: Frame) -> tuple[list[Reply], float]:
        """The node's answer to a frame, and the seconds from publishing to receiving."""
        messages = _messages_of(frame)
        # The node may not have discovered our subscription yet, so an answer can go unheard.
        for attempt in range(6):
            self._answers.clear()
            sent = self._send(messages)
            self._spin_until(partial(self._answer_to, *sent), 2**attempt)
            if reply := self._answer_to(*sent):
                seconds, answer = reply
                if answer.state != CompletedObjects.VALID:
                    raise InputError(f"the node failed on this scene: {answer.detail}")
                return [Reply.of(item) for item in answer.objects], seconds
        raise InputError("the node did not answer; its log is above")

    def play(self, frames: Sequence[Frame], rate: float) -> list[tuple[float, Any] | None]:
        """For each frame of a stream, its latency and its `CompletedObjects`."""
        self._connect(_messages_of(frames[0]))
        self._spin_until(lambda: False, 1)  # for the node to discover our subscription
        self._answers.clear()
        start, sent = time.monotonic(), []
        for number, frame in enumerate(frames, 1):
            sent.append(self._send(_messages_of(frame)))
            self._spin_until(lambda: False, start + number / rate - time.monotonic())
        self._spin_until(lambda: False, 1)
        return [self._answer_to(*each) for each in sent]

    def _connect(self, messages: Mapping[str, Any]) -> None:
        for topic in messages.keys() - self._publishers.keys():
            self._publishers[topic] = self._node.create_publisher(type(messages[topic]), topic, 5)
            self._spin_until(self._publishers[topic].get_subscription_count, WARM_UP_SECONDS)

    def _send(self, messages: Mapping[str, Any]) -> tuple[float, Header]:
        """When they went out, and their header."""
        self._connect(messages)
        header = Header(frame_id=FRAME_ID, stamp=self._node.get_clock().now().to_msg())
        start = time.monotonic()
        for topic, message in messages.items():
            message.header = header
            self._publishers[topic].publish(message)
        return start, header

    def _answer_to(self, start: float, header: Header) -> tuple[float, Any] | None:
        return next(((at - start, a) for at, a in self._answers if a.header == header), None)

    def _spin_until(self, done: Callable[[], object], seconds: float) -> bool:
        give_up = time.monotonic() + seconds
        while not done() and time.monotonic() < give_up:
            if self._process.poll() is not None:
                raise InputError("the node stopped; its log is above")
            rclpy.spin_once(self._node, timeout_sec=min(max(give_up - time.monotonic(), 0), 0.05))
        return bool(done())


@contextmanager
def private_node(parameters: Mapping[str, str]) -> Iterator[Client]:
    with private_process(parameters) as (node, process):
        yield Client(node, process)


@contextmanager
def private_process(
    parameters: Mapping[str, str],
) -> Iterator[tuple[Node, subprocess.Popen[bytes]]]:
    """Parameters are given as YAML. Gives a node of our own in its namespace, and its process."""
    humble = os.environ.get("ROS_DISTRO") == "humble"
    os.environ.update(
        {"ROS_LOCALHOST_ONLY": "1"} if humble else {"ROS_AUTOMATIC_DISCOVERY_RANGE": "LOCALHOST"}
    )
    os.environ.pop("ROS_STATIC_PEERS", None)
    os.environ["ROS_DOMAIN_ID"] = str(70 + os.getpid() % 30)
    namespace = f"/pointmac_demo_{os.getpid()}"
    command = [sys.executable, "-m", "pointmac_ros", "node"]
    command += ["--ros-args", "-r", f"__ns:={namespace}"]
    for name, value in parameters.items():
        command += ["-p", f"{name}:={value}"]
    with ExitStack() as stack:
        process = subprocess.Popen(command)
        stack.callback(_stop, process)
        rclpy.init(args=[], signal_handler_options=SignalHandlerOptions.NO)
        stack.callback(rclpy.shutdown)
        node = Node("camera", namespace=namespace)
        stack.callback(node.destroy_node)
        yield node, process


def _messages_of(frame: Frame) -> dict[str, Any]:
    """By topic: for the input `depth_mask` if the frame is an image, and else for `labels`."""
    if not isinstance(frame.data, DepthImage) or frame.labels is None:
        return {"clusters": cloud_of(Header(), labelled_records(frame))}
    depth, mask = frame.data.depth, frame.labels.astype("u1")
    size = dict(zip(("height", "width"), depth.shape, strict=True))
    images = {"depth": (depth, "32FC1"), "mask": (mask, "mono8")}
    return {"camera_info": CameraInfo(k=frame.data.camera.matrix.ravel(), **size)} | {
        topic: Image(
            encoding=kind, step=rows.strides[0], data=array.array("B", rows.tobytes()), **size
        )
        for topic, (rows, kind) in images.items()
    }


def _stop(process: subprocess.Popen[bytes]) -> None:
    process.send_signal(signal.SIGINT)
    try:
        process.wait(15)
    except subprocess.TimeoutExpired:
        process.kill()
        process.wait()
