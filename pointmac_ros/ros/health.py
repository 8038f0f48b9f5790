"""What the node says about itself: throttled log lines, and /diagnostics once a second."""

import logging
import re
import threading
import time
from collections import Counter, deque
from collections.abc import Callable, Sequence
from statistics import fmean

import numpy as np
from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus, KeyValue
from rclpy.node import Node

from pointmac_ros.completion.result import Status
from pointmac_ros.errors import InputError
from pointmac_ros.messages.answers import Answer
from pointmac_ros.pipeline.frame import Frame, FrameObject
from pointmac_ros.ros.worker import repeating

OUTCOMES = ("answered", "skipped", "unpaired", "malformed", "failed")
"""Every frame that is received has one."""
_WINDOW = 100  # frames
_UNADAPTED_FRAMES = 5
_MEMORY = 5.0  # seconds for which a problem stays in diagnostics and is not logged again
_REMINDER = 30.0  # seconds until a lasting condition is logged again


class Health(logging.Handler):
    """Called from any thread. As a handler, it takes the warnings that the core logs."""

    def __init__(self, node: Node) -> None:
        super().__init__(logging.WARNING)
        self.device = "none"
        self.explain_silence: Callable[[], str] | None = None
        """None unless the node is active."""
        self._node, self._lock = node, threading.Lock()
        self._statistics, self._reported_at = FrameStatistics(), time.monotonic()
        self._reported: Counter[str] = Counter()
        self._reminded: dict[str, float] = {}
        self._problems: dict[str, tuple[float, bytes, str]] = {}
        self._publisher = node.create_publisher(DiagnosticArray, "/diagnostics", 10)
        repeating(node, 1.0, self.report)

    def emit(self, record: logging.LogRecord) -> None:
        self.warn(record.getMessage())

    def count(self, name: str, number: int = 1) -> None:
        with self._lock:
            self._statistics.counts[name] += number

    def dropped(self, outcome: str, number: int = 1) -> None:
        """Frames that never got as far as the worker."""
        self.count("received", number)
        self.count(outcome, number)

    def answered(self, answer: Answer, seconds: float, wanted_steps: int) -> None:
        if answer.frame is None:
            self.count("failed")
            if isinstance(answer.error, InputError):
                self.warn(f"a frame failed: {answer.detail}")
            return
        objects = answer.objects
        with self._lock:
            self._statistics.answered(answer.frame, objects, seconds, wanted_steps)
        if late := sum(item.completion.status == Status.OUT_OF_TIME for item in objects):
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

    def report(self) -> None:
        now, statistics = time.monotonic(), self._statistics
        with self._lock:
            self._forget_old_problems()
            problems = [(level, text) for _, level, text in self._problems.values()]
            values = statistics.values()
            recent, self._reported = statistics.counts - self._reported, statistics.counts.copy()
        values["input rate Hz"] = round(recent["received"] / (now - self._reported_at), 1)
        self._reported_at = now
        if now - statistics.starved_at < _MEMORY:
            starved = "budget_ms keeps leaving no room to adapt; raise it, or set steps to 0"
            problems.append((DiagnosticStatus.WARN, self._remind(starved)))
        if self.explain_silence is None:
            problems.append((DiagnosticStatus.WARN, "not active"))
        elif silence := self.explain_silence():
            problems.append((DiagnosticStatus.WARN, self._remind(silence)))
        if recent["skipped"]:  # no fault: a camera may well be faster than anyone needs
            dropped = f"dropped {recent['skipped']} of {recent['received']} frames for newer ones"
            problems.append((DiagnosticStatus.OK, self._remind(dropped)))
        if recent["lost"]:
            lost = f"the middleware dropped {recent['lost']} messages before they were read"
            problems.append((DiagnosticStatus.OK, self._remind(lost)))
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


class FrameStatistics:
    """Not safe between threads by itself."""

    def __init__(self) -> None:
        self.counts: Counter[str] = Counter()
        """`OUTCOMES`, `received`, and the messages `lost` before the node could read them."""
        self.starved_at = -np.inf
        """When a frame last showed that the budget keeps leaving no room to adapt."""
        self._unadapted = 0
        self._last_frame: dict[str, object] = {}
        self._latencies: deque[float] = deque(maxlen=_WINDOW)
        self._steps: deque[list[int]] = deque(maxlen=_WINDOW)

    def answered(
        self, frame: Frame, objects: Sequence[FrameObject], seconds: float, wanted_steps: int
    ) -> None:
        results = [item.completion for item in objects]
        statuses = Counter(result.status for result in results)
        steps = [result.steps for result in results if result.status == Status.COMPLETED]
        self.counts["answered"] += 1
        self._latencies.append(1000 * seconds)
        self._steps.append(steps)
        self._last_frame["non-finite points"] = frame.non_finite
        self._last_frame |= {f"objects {status}": statuses[status] for status in Status}
        self._last_frame["most steps"] = most = max((r.steps for r in results), default=0)
        if most or not wanted_steps:
            self._unadapted, self.starved_at = 0, -np.inf
        elif steps:
            self._unadapted += 1
            if self._unadapted >= _UNADAPTED_FRAMES:
                self.starved_at = time.monotonic()

    def values(self) -> dict[str, object]:
        values: dict[str, object] = {f"frames {n}": self.counts[n] for n in ("received", *OUTCOMES)}
        values |= {"messages lost": self.counts["lost"]} | self._last_frame
        if steps := [count for frame in self._steps for count in frame]:
            values["mean steps"] = round(fmean(steps), 2)
        if latencies := sorted(self._latencies):
            values["latency median ms"] = round(latencies[len(latencies) // 2], 1)
            values["latency worst ms"] = round(latencies[-1], 1)
        return values
