"""What the node says about itself: throttled log lines, and /diagnostics once a second."""

import re
import threading
import time
from collections import Counter, deque
from collections.abc import Callable, Sequence

from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus, KeyValue
from rclpy.node import Node

from pointmac_ros.completion.result import Status
from pointmac_ros.pipeline.frame import FrameObject
from pointmac_ros.ros.timers import repeating

_MEMORY = 5.0  # seconds for which a problem stays in diagnostics and is not logged again
_REMINDER = 30.0  # seconds until a lasting condition is logged again
_COUNTERS = ("received", "answered", "skipped", "malformed", "failed")


class Health:
    """Called from the executor and from the worker."""

    def __init__(self, node: Node) -> None:
        self.device = "none"
        self.explain_silence: Callable[[], str] | None = None
        """None unless the node is active."""
        self._node, self._lock = node, threading.Lock()
        self._frames: Counter[str] = Counter()
        self._reported: Counter[str] = Counter()
        self._reminded: dict[str, float] = {}
        self._last_frame: dict[str, object] = {}
        self._latencies: deque[float] = deque(maxlen=100)
        self._problems: dict[str, tuple[float, bytes, str]] = {}
        self._publisher = node.create_publisher(DiagnosticArray, "/diagnostics", 10)
        repeating(node, 1.0, self._report)

    def count(self, outcome: str) -> None:
        with self._lock:
            self._frames[outcome] += 1

    def malformed(self, cause: Exception) -> None:
        self.count("malformed")
        self.warn(f"dropped a frame: {cause}")

    def answered(self, objects: Sequence[FrameObject], seconds: float) -> None:
        statuses = Counter(item.completion.status for item in objects)
        with self._lock:
            self._frames["answered"] += 1
            self._latencies.append(1000 * seconds)
            self._last_frame = {f"objects {status}": statuses[status] for status in Status}
            self._last_frame["most steps"] = max((o.completion.steps for o in objects), default=0)
        if late := statuses[Status.OUT_OF_TIME]:
            self.warn(f"budget_ms left {late} of {len(objects)} objects as measured")

    def warn(self, text: str) -> None:
        if self._is_news(DiagnosticStatus.WARN, text):
            self._node.get_logger().warning(text)

    def error(self, text: str, details: str) -> None:
        if self._is_news(DiagnosticStatus.ERROR, text):
            self._node.get_logger().error(f"{text}\n{details}")

    def _is_news(self, level: bytes, text: str) -> bool:
        """Throttle each kind of problem by itself, so that a frequent one hides no other."""
        kind = _kind_of(text)
        with self._lock:
            self._forget_old_problems()
            if kind in self._problems:
                return False
            self._problems[kind] = time.monotonic(), level, text
            return True

    def _forget_old_problems(self) -> None:
        since = time.monotonic() - _MEMORY
        self._problems = {kind: entry for kind, entry in self._problems.items() if entry[0] > since}

    def _report(self) -> None:
        with self._lock:
            self._forget_old_problems()
            problems = [(level, text) for _, level, text in self._problems.values()]
            values = {f"frames {name}": self._frames[name] for name in _COUNTERS} | self._last_frame
            if latencies := sorted(self._latencies):
                values["latency median ms"] = round(latencies[len(latencies) // 2], 1)
                values["latency worst ms"] = round(latencies[-1], 1)
            recent, self._reported = self._frames - self._reported, self._frames.copy()
        if self.explain_silence is None:
            problems.append((DiagnosticStatus.WARN, "not active"))
        elif silence := self.explain_silence():
            problems.append((DiagnosticStatus.WARN, self._remind(silence)))
        if recent["skipped"]:  # no fault: a camera may well be faster than anyone needs
            dropped = f"dropped {recent['skipped']} of {recent['received']} frames for newer ones"
            problems.append((DiagnosticStatus.OK, self._remind(dropped)))
        status = DiagnosticStatus(
            name=f"{self._node.get_fully_qualified_name().lstrip('/')}: completion",
            hardware_id=self.device,
            level=max((level for level, _ in problems), default=DiagnosticStatus.OK),
            message="; ".join(text for _, text in problems) or "completing",
            values=[KeyValue(key=key, value=str(value)) for key, value in values.items()],
        )
        report = DiagnosticArray(status=[status])
        report.header.stamp = self._node.get_clock().now().to_msg()
        self._publisher.publish(report)

    def _remind(self, text: str) -> str:
        now = time.monotonic()
        self._reminded = {kind: at for kind, at in self._reminded.items() if now - at < _REMINDER}
        if self._reminded.setdefault(_kind_of(text), now) == now:
            self._node.get_logger().warning(text)
        return text


def _kind_of(text: str) -> str:
    return re.sub(r"'.*?'|-?[\d.]+", "", text)[:60]
