"""Everything that a configured node does with a frame. Callbacks only hand work to the worker."""

import time
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from typing import Any, NamedTuple

from rclpy.node import Node
from std_msgs.msg import Header

from pointmac_ros.completion.result import Status
from pointmac_ros.errors import InputError, one_line
from pointmac_ros.messages.geometry import seconds_of
from pointmac_ros.messages.hints import Lookup
from pointmac_ros.messages.inputs import Reader
from pointmac_ros.msg import CompletedObjects
from pointmac_ros.pipeline.frame import Frame
from pointmac_ros.pipeline.pipeline import Outcome, Pipeline
from pointmac_ros.pipeline.settings import Settings
from pointmac_ros.pipeline.tracking.tracker import JUMP_BACK
from pointmac_ros.ros.health import Health
from pointmac_ros.ros.outputs import Answer, Outputs
from pointmac_ros.ros.planning_scene import PlanningScene
from pointmac_ros.ros.requests import Request, Requests
from pointmac_ros.ros.transforms import Transforms
from pointmac_ros.ros.watchdog import WARM_UP_SECONDS, Watchdog, seconds_for
from pointmac_ros.ros.worker import AbandonedError, NewestFirstWorker

_STUCK = 1.0  # seconds of lateness, after which consumers are not left waiting for the worker


class Arrival(NamedTuple):
    messages: Sequence[Any]
    time: float


class Responder:
    """`settings` gives the current ones. `stack` gets all that must be undone."""

    def __init__(
        self,
        node: Node,
        settings: Callable[[], Settings],
        health: Health,
        requests: Requests,
        watchdog: Watchdog,
        stack: ExitStack,
    ) -> None:
        self._node, self._settings, self._health, self._requests = node, settings, health, requests
        self._watchdog = watchdog
        self._outputs = Outputs(node, settings(), stack)
        self._scene = (
            PlanningScene(node, settings(), health, stack) if settings().planning_scene else None
        )
        self._transforms = Transforms(node, settings(), health.warn)
        stack.callback(self._transforms.close)
        self._worker = NewestFirstWorker(self._answer, watchdog)
        stack.callback(self._worker.close)
        self.pipeline = self._worker.call(self._warm_pipeline)
        # Dropped by name, since the executor may hold on to our callbacks for a while.
        stack.callback(delattr, self, "pipeline")
        self._newest_stamp = 0.0
        self._shown: tuple[Header, float] | None = None
        """The last answer and when it went out, until it goes stale."""

    def on_frame(self, messages: Sequence[Any]) -> None:
        self._health.count("received")
        stamp = seconds_of(messages[0].header.stamp)
        if stamp < self._newest_stamp - JUMP_BACK:
            self._transforms.forget()
            self._node.get_logger().info(
                "time has jumped back; starting afresh", throttle_duration_sec=5
            )
        self._newest_stamp = stamp
        if self._worker.offer(Arrival(messages, time.monotonic())):
            self._health.count("skipped")

    def on_request(self) -> None:
        self._worker.schedule(self._answer_request)

    def check_freshness(self) -> None:
        if (lateness := self._watchdog.lateness) > _STUCK:
            self._health.warn(f"the worker is {lateness:.0f} s late with a frame")
            if self._is_overdue():
                self._go_stale("the worker is stuck")
        elif self._is_overdue():
            self._worker.schedule(self._go_stale_if_overdue)

    def rest(self) -> None:
        """Finish the frame in hand, and leave no consumer trusting the last answer."""
        if self._worker.withdraw():
            self._health.count("skipped")
        try:
            self._worker.call(self._go_stale)
        except AbandonedError:
            self._go_stale()

    def _warm_pipeline(self) -> Pipeline:
        self._watchdog.allow(WARM_UP_SECONDS)
        pipeline = Pipeline(self._settings())
        pipeline.warm_up()
        return pipeline

    def _go_stale(self, why: str = "input has stopped") -> None:
        """On the worker while that works, so that it cannot overtake an answer."""
        if shown := self._shown:
            # Stamped now, or a costmap would find no transform for it.
            now = self._node.get_clock().now().to_msg()
            header, self._shown = Header(stamp=now, frame_id=shown[0].frame_id), None
            detail = self._watchdog.fault or why
            self._outputs.publish(Answer(header, state=CompletedObjects.STALE, detail=detail))

    def _go_stale_if_overdue(self) -> None:
        if self._is_overdue():
            self._go_stale()

    def _is_overdue(self) -> bool:
        shown, timeout = self._shown, self._settings().input_timeout
        return shown is not None and 0 < timeout < time.monotonic() - shown[1]

    def _answer(self, arrival: Arrival) -> None:
        header, settings = arrival.messages[0].header, self._settings()
        waiting = self._requests.waiting_for(seconds_of(header.stamp))
        with self._containing_faults(waiting, header):
            settings = waiting[0].applied_to(settings, arrival.time) if waiting else settings
            frame, outcome, lookup = self._complete(arrival, settings, streamed=True)
            seconds = time.monotonic() - arrival.time
            with self.pipeline.sending():
                names = self._scene.update(frame, outcome, lookup, settings) if self._scene else {}
                answer = Answer(header, outcome.objects, seconds, names)
                self._outputs.publish(answer)
            self._shown = header, (sent := time.monotonic())
            steps = self._wanted_steps(settings)
            self._health.answered(frame, outcome.objects, sent - arrival.time, steps)
            for request in waiting:
                self._requests.settle(request, answer)

    def _answer_request(self) -> None:
        """A cloud that is no part of the stream: it leaves tracks, topics and the scene alone."""
        if (request := self._requests.next_with_cloud()) is None:
            return
        cloud, start, settings = request.message.cloud, time.monotonic(), self._settings()
        with self._containing_faults([request], None):
            kind = settings.input if settings.input in ("colours", "raw") else "labels"
            settings = request.applied_to(settings, start)
            settings = replace(settings, input=kind, tracking=False, planning_scene=False)
            objects = self._complete(Arrival([cloud], start), settings, streamed=False)[1].objects
            self._requests.settle(request, Answer(cloud.header, objects, time.monotonic() - start))
        self.on_request()  # behind any waiting frame, so that requests cannot starve the stream

    def _complete(
        self, arrival: Arrival, settings: Settings, streamed: bool
    ) -> tuple[Frame, Outcome, Lookup]:
        header = arrival.messages[0].header
        lookup = self._transforms.into(header)
        frame = Reader(settings, header, lookup, self._health.warn).read(arrival.messages)
        self._watchdog.allow(seconds_for(frame, settings, self._wanted_steps(settings)))
        self.pipeline.settings = settings
        outcome = self.pipeline.process(frame, arrival.time, streamed)
        if any(item.completion.status == Status.COMPLETED for item in outcome.objects):
            self._watchdog.device_worked()
        return frame, outcome, lookup

    def _wanted_steps(self, settings: Settings) -> int:
        return self.pipeline.completer.default_steps if settings.steps < 0 else settings.steps

    @contextmanager
    def _containing_faults(
        self, requests: Sequence[Request], streamed: Header | None
    ) -> Iterator[None]:
        """Whatever goes wrong costs this frame, and no other."""
        try:
            yield
            return
        except InputError as error:
            cause = str(error)
            if streamed:
                self._health.count("malformed")
                self._health.warn(f"dropped a frame: {cause}")
        except Exception as error:
            cause = one_line(error)
            self._watchdog.failed(error)
            self._health.error(f"a frame failed: {cause}", traceback.format_exc())
            if streamed:
                self._health.count("failed")
                self._outputs.publish(Answer(streamed, state=CompletedObjects.FAILED, detail=cause))
        for request in requests:
            self._requests.settle(request, cause)
