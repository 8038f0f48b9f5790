"""Soak a real node on loopback with changing scenes, broken messages and a restarting publisher.

Fails unless the node survives, its memory stays flat, and it accounts for every message. It needs
Linux, and a distribution that numbers its messages: Jazzy or later.
"""

# ruff: noqa: E402  (our messages load only after require_ros)
import argparse
import itertools
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from statistics import median
from typing import NamedTuple

import numpy as np
import rclpy
from diagnostic_msgs.msg import DiagnosticArray
from rclpy.node import Node
from rclpy.publisher import Publisher
from rclpy.signals import SignalHandlerOptions
from sensor_msgs.msg import PointCloud2
from std_msgs.msg import Header

from pointmac_ros.ros.environment import require_ros

require_ros()
from pointmac_ros.msg import CompletedObjects
from pointmac_ros.srv import Complete

from pointmac_ros.formats.records import vectors
from pointmac_ros.geometry.arrays import Floats, unit
from pointmac_ros.messages.pointcloud2 import view_cloud
from pointmac_ros.messages.records import labelled_records
from pointmac_ros.pipeline.frame import Frame
from pointmac_ros.ros.client import FRAME_ID, private_process
from pointmac_ros.ros.health import OUTCOMES
from pointmac_ros.ros.outputs import cloud_of

TABLE_HEIGHT = -0.4  # metres, from the sensor
LONGEST_SESSION = 30.0  # seconds between the publisher's restarts
PATIENCE = 300.0  # seconds; a first start compiles the kernels


class SoakError(Exception):
    pass


class Usage(NamedTuple):
    megabytes: float
    threads: int
    descriptors: int

    @classmethod
    def of(cls, pid: int) -> "Usage":
        folder = Path(f"/proc/{pid}")
        kilobytes = (folder / "status").read_text().partition("VmRSS:")[2].split()[0]
        threads, descriptors = (len(list((folder / name).iterdir())) for name in ("task", "fd"))
        return cls(int(kilobytes) / 1024, threads, descriptors)


def scenes(rng: np.random.Generator) -> Iterator[Frame]:
    """Up to eight rounded shapes on a table. A few of them drift, and then all are replaced."""
    while True:
        count = rng.integers(9)
        radii = rng.uniform(0.02, 0.08, (count, 3))
        places = np.c_[rng.uniform([0.5, -0.5], [1.2, 0.5], (count, 2)), TABLE_HEIGHT + radii[:, 2]]
        drift = rng.normal(0, 0.003, (count, 3)) * [1, 1, 0] * (rng.random((count, 1)) < 0.3)
        for step in range(rng.integers(1, 40)):
            table = rng.uniform([0.3, -0.7, TABLE_HEIGHT], [1.4, 0.7, TABLE_HEIGHT], (5000, 3))
            shapes = zip(places + step * drift, radii, strict=True)
            parts = [table, *(near_side(*shape, rng) for shape in shapes)]
            labels = np.repeat(np.r_[0, 1 + rng.permutation(count)], list(map(len, parts)))
            points = np.concatenate(parts)
            yield Frame(points + rng.normal(0, 0.0005, points.shape), labels)


def near_side(centre: Floats, radii: Floats, rng: np.random.Generator) -> Floats:
    directions = unit(rng.normal(size=(rng.integers(10, 5000), 3)))
    points = centre + radii * directions
    return points[(directions / radii * points).sum(1) < 0]


def spoil(cloud: PointCloud2, rng: np.random.Generator) -> None:
    """Some kinds contradict themselves. The others are well formed, and hold nonsense."""
    rows = view_cloud(cloud)
    match rng.integers(8):
        case 0:
            cloud.data = cloud.data[:-1]
        case 1:
            cloud.fields = cloud.fields[:2]
        case 2:
            cloud.fields[0].datatype = 42
        case 3:
            cloud.width = 2**32 - 1
        case 4:
            rows["x"] = np.nan
        case 5:
            rows["y"][:, ::3], rows["z"][:, ::7] = np.inf, 1e30
        case 6:
            rows["label"] = np.arange(cloud.width)  # too many objects
        case _:
            for axis in "xyz":
                rows[axis] *= 1000


@contextmanager
def new_publisher(namespace: str) -> Iterator[Publisher]:
    """In a context of its own, so that DDS sees a participant come and go, as with a process."""
    context = rclpy.Context()
    rclpy.init(args=[], context=context, signal_handler_options=SignalHandlerOptions.NO)
    node = Node("segmenter", namespace=namespace, context=context)
    try:
        yield node.create_publisher(PointCloud2, "clusters", 5)
    finally:
        node.destroy_node()
        rclpy.shutdown(context=context)


class Soak:
    def __init__(self, node: Node, process: subprocess.Popen[bytes], seed: int) -> None:
        self._node, self._process, self._rng = node, process, np.random.default_rng(seed)
        self._scenes = scenes(self._rng)
        self.sent = self.heard = self.completed = self.requests = self.replies = self.sessions = 0
        self.counts: dict[str, int] = {}
        self.error = ""
        self.usage: list[Usage] = []
        self._client = node.create_client(Complete, "pointmac/complete")
        node.create_subscription(CompletedObjects, "pointmac/objects", self._on_objects, 100)
        node.create_subscription(DiagnosticArray, "/diagnostics", self._on_diagnostics, 10)

    def run(self, seconds: float, rate: float) -> None:
        self._await(lambda: self._node.count_subscribers("clusters"), "the node to start")
        self._await(lambda: self.counts, "diagnostics")
        self.usage.clear()
        end = time.monotonic() + seconds
        while (left := end - time.monotonic()) > 0:
            with new_publisher(self._node.get_namespace()) as publisher:
                self._session(publisher, min(left, seconds / 3, LONGEST_SESSION), rate)
            self._await(lambda: not self._node.count_publishers("clusters"), "the publisher to go")
        self._await(lambda: self.heard >= self.counts["answered"], "the last answers", 10)
        self._await(lambda: self.replies == self.requests, "the last replies", 60)

    def _session(self, publisher: Publisher, seconds: float, rate: float) -> None:
        """Stamps start again each time, as when a bag loops."""
        self.sessions += 1
        self._await(publisher.get_subscription_count, "the node to subscribe")
        start = time.monotonic()
        for index in itertools.count():
            header = Header(frame_id=FRAME_ID)
            header.stamp.sec, header.stamp.nanosec = divmod(int(1e9 * (1 + index / rate)), 10**9)
            cloud = cloud_of(header, labelled_records(next(self._scenes)))
            if self._rng.random() < 0.1:
                spoil(cloud, self._rng)
            if self._rng.random() < 0.02 and self._client.service_is_ready():
                self.requests += 1
                self._client.call_async(Complete.Request(cloud=cloud)).add_done_callback(
                    self._on_reply
                )
            for _ in range(5 if index and self._rng.random() < 0.02 else 1):  # a burst
                publisher.publish(cloud)
                self.sent += 1
            # A loss shows only between two messages that arrive, so the first and last must.
            last = time.monotonic() - start > seconds
            if last or not index:
                self._await(self._all_counted, "every message to be counted", 60)
            if last:
                return
            self._spin_for(1 / rate)

    def _all_counted(self) -> bool:
        return self.sent == sum(self.counts[name] for name in ("lost", *OUTCOMES))

    def _spin_for(self, seconds: float) -> None:
        until = time.monotonic() + seconds
        self._await(lambda: time.monotonic() > until, "time to pass")

    def _await(self, done: Callable[[], object], what: str, seconds: float = PATIENCE) -> None:
        give_up = time.monotonic() + seconds
        while not done():
            if self._process.poll() is not None:
                raise SoakError(f"the node ended with status {self._process.returncode}")
            if time.monotonic() > give_up:
                raise SoakError(f"waited in vain for {what}: sent {self.sent}, {self.counts}")
            rclpy.spin_once(self._node, timeout_sec=0.01)

    def _on_objects(self, message: CompletedObjects) -> None:
        self.heard += message.state == CompletedObjects.VALID
        for item in message.objects:
            self.completed += item.status == item.COMPLETED
            if not np.isfinite(vectors(view_cloud(item.cloud))).all():
                raise SoakError("an answer holds a point that is not finite")

    def _on_reply(self, _: object) -> None:
        self.replies += 1

    def _on_diagnostics(self, report: DiagnosticArray) -> None:
        for status in report.status:
            if status.name.startswith(f"{self._node.get_namespace().lstrip('/')}/"):
                entries = [e for e in status.values if e.key.startswith(("frames", "messages"))]
                self.counts = {entry.key.split()[1]: int(entry.value) for entry in entries}
                if status.level == status.ERROR:  # a frame that is refused is only a warning
                    self.error = status.message
                self.usage.append(Usage.of(self._process.pid))


def judge(soak: Soak, status: int, megabytes: float) -> list[str]:
    """Print the figures, and return what is wrong. The first quarter is left for settling."""
    counts, quarter = soak.counts, max(len(soak.usage) // 4, 1)
    early, late = soak.usage[quarter : 2 * quarter], soak.usage[-quarter:]
    before, after = ([median(column) for column in zip(*u, strict=True)] for u in (early, late))
    print(
        f"sent {soak.sent} messages from {soak.sessions} publishers, and {soak.requests} requests"
    )
    print(", ".join(f"{name} {count}" for name, count in counts.items()))
    print(f"heard {soak.heard} answers, with {soak.completed} completed objects")
    for name, old, new in zip(Usage._fields, before, after, strict=True):
        print(f"{name}: {old:.1f} in the second quarter, {new:.1f} in the last")
    checks = {
        f"SIGINT ended the node with status {status}": status == 0,
        f"the node reported an error: {soak.error}": not soak.error,
        "frames are unaccounted for": counts["received"] == sum(counts[name] for name in OUTCOMES),
        "the answers differ from their count": soak.heard == counts["answered"],
        "nothing was completed": soak.completed > 0,
        f"memory grew by over {megabytes:g} MB": after[0] - before[0] <= megabytes,
        "threads piled up": after[1] <= max(usage.threads for usage in early),
        "descriptors piled up": after[2] <= max(usage.descriptors for usage in early),
    }
    return [problem for problem, passed in checks.items() if not passed]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=1800, help="how long (default: 1800)")
    parser.add_argument("--rate", type=float, default=15, help="frames a second (default: 15)")
    parser.add_argument("--growth-mb", type=float, default=10, help="allowed (default: 10)")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument(
        "-p",
        dest="parameters",
        action="append",
        default=[],
        metavar="NAME:=VALUE",
        help="a parameter of the node",
    )
    arguments = parser.parse_args()
    if not (arguments.seconds > 0 and arguments.rate > 0):
        parser.error("--seconds and --rate must be above 0")
    parameters = {
        "ignore_labels": "[0]",
        "reliability": "reliable",
        "gravity_frame": FRAME_ID,
        "fixed_frame": FRAME_ID,
    }
    parameters |= dict(text.partition(":=")[::2] for text in arguments.parameters)
    with private_process(parameters) as (node, process):
        soak = Soak(node, process, arguments.seed)
        try:
            soak.run(arguments.seconds, arguments.rate)
            process.send_signal(signal.SIGINT)
            problems = judge(soak, process.wait(60), arguments.growth_mb)
        except SoakError as error:
            problems = [str(error)]
    print(f"FAILED: {'; '.join(problems)}" if problems else "passed")
    return 1 if problems else 0


if __name__ == "__main__":
    sys.exit(main())
