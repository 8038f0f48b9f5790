"""The Complete service. A request waits as a coroutine, so the executor goes on meanwhile."""

import threading
import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, replace
from typing import Any

from rclpy.callback_groups import ReentrantCallbackGroup
from rclpy.node import Node
from rclpy.task import Future

from pointmac_ros.errors import InputError
from pointmac_ros.messages.answers import Answer
from pointmac_ros.pipeline.settings import Settings
from pointmac_ros.ros.outputs import TYPES
from pointmac_ros.ros.worker import repeating
from pointmac_ros.srv import Complete

_MOST_WAITING = 16


@dataclass(eq=False)
class Request:
    message: Complete.Request
    stamp: float
    """The node's time when it came."""
    give_up: float
    reply: Future
    streamed: Answer | None = None
    """For one with no cloud: the frame that it is about, once that has come."""

    @property
    def has_cloud(self) -> bool:
        return bool(self.message.cloud.fields or self.message.cloud.data)

    def applied_to(self, settings: Settings, start: float) -> Settings:
        """For work whose budget runs from `start`. It must not go on when no one is waiting."""
        steps = settings.steps if self.message.steps == -1 else self.message.steps
        left = 1000 * min(max(self.give_up - start, 1e-6), self.message.timeout)
        return replace(settings, steps=steps, budget_ms=min(self.message.budget_ms or left, left))


class Requests:
    """The service lasts as long as the node, since a reply may be owed after any transition."""

    def __init__(self, node: Node) -> None:
        self._node = node
        self._lock, self._open, self._newest_stamp = threading.Lock(), False, 0.0
        self._waiting: list[Request] = []
        serve: Any = self._serve  # rclpy awaits a coroutine, though its annotations forbid one
        node.create_service(Complete, "~/complete", serve, callback_group=ReentrantCallbackGroup())

    def accept(
        self, on_cloud: Callable[[], None], explain_silence: Callable[[], str], stack: ExitStack
    ) -> None:
        """`on_cloud` hears of each request that brings a cloud, and must see that it is settled."""
        self._open, self._on_cloud, self._explain_silence = True, on_cloud, explain_silence
        stack.callback(self._close)

    def next_ready(self) -> Request | None:
        """The oldest that has its points, and that someone still waits for."""
        now = time.monotonic()
        with self._lock:
            ready = (r for r in self._waiting if r.has_cloud or r.streamed)
            return next((request for request in ready if request.give_up > now), None)

    def waiting_for(self, stamp: float) -> list[Request]:
        """Those that a frame with this stamp will answer."""
        self._newest_stamp = stamp
        with self._lock:
            return [
                r for r in self._waiting if not (r.has_cloud or r.streamed) and r.stamp <= stamp
            ]

    def settle(self, request: Request, outcome: Answer | str) -> None:
        """From any thread. The first outcome counts; text is the reason for a failure."""
        with self._lock:
            if request not in self._waiting:
                return
            self._waiting.remove(request)
        request.reply.set_result(outcome)
        if executor := self._node.executor:
            executor.wake()

    async def _serve(
        self, message: Complete.Request, response: Complete.Response
    ) -> Complete.Response:
        stamp = self._node.get_clock().now().nanoseconds / 1e9
        request = Request(
            message, stamp, time.monotonic() + message.timeout, Future(executor=self._node.executor)
        )
        outcome: Answer | str = self._refusal(request)
        if not outcome:
            with self._lock:
                self._waiting.append(request)
            if request.has_cloud:
                self._on_cloud()
            with ExitStack() as stack:  # no timer runs while no request waits
                repeating(self._node, 0.05, self._expire, stack)
                outcome = await request.reply
        if isinstance(outcome, Answer) and not outcome.error:
            response.success, response.objects = True, outcome.as_objects(TYPES)
            response.points = outcome.as_points(TYPES)
        else:
            response.message = outcome.detail if isinstance(outcome, Answer) else outcome
            response.objects.state = response.objects.FAILED
        return response

    def _refusal(self, request: Request) -> str:
        if not self._open:
            return "the node is not active"
        if len(self._waiting) >= _MOST_WAITING:
            return f"{_MOST_WAITING} requests are waiting already"
        if not 0 < request.message.timeout <= 3600:
            return f"timeout must be above 0 and at most 3600, not {request.message.timeout}"
        try:
            request.applied_to(Settings(), time.monotonic())
        except InputError as error:
            return str(error)
        return ""

    def _expire(self) -> None:
        for request in [r for r in self._waiting.copy() if r.give_up < time.monotonic()]:
            self.settle(
                request, f"no answer in {request.message.timeout:g} s: {self._why_late(request)}"
            )

    def _why_late(self, request: Request) -> str:
        if request.has_cloud or self._newest_stamp >= request.stamp:
            return "completing takes longer"
        if (silence := self._explain_silence()) or not self._newest_stamp:
            return silence or "no frame came"
        lag = request.stamp - self._newest_stamp
        return f"the newest frame is stamped {lag:.3f} s before the request; is it on this clock?"

    def _close(self) -> None:
        self._open = False
        del self._on_cloud, self._explain_silence
        for request in self._waiting.copy():
            self.settle(request, "the node was deactivated")
