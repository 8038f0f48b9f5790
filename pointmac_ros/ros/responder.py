"""What a configured node does with frames and requests. Callbacks only hand work to a worker.

Requests have a worker and a completer of their own, so the stream never waits for one.
"""

import time
import traceback
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from typing import Any, NamedTuple

import torch
from rclpy.node import Node
from std_msgs.msg import Header

from pointmac_ros.completion.result import Status
from pointmac_ros.errors import InputError, one_line
from pointmac_ros.messages.answers import Answer, answer_frame
from pointmac_ros.messages.geometry import seconds_of
from pointmac_ros.messages.inputs import Reader, check_message
from pointmac_ros.messages.transforms import Lookup
from pointmac_ros.pipeline.frame import Frame
from pointmac_ros.pipeline.pipeline import Pipeline
from pointmac_ros.pipeline.settings import INPUTS, Settings
from pointmac_ros.ros.health import Health
from pointmac_ros.ros.outputs import Outputs
from pointmac_ros.ros.planning_scene import PlanningScene
from pointmac_ros.ros.requests import Request, Requests
from pointmac_ros.ros.transforms import LiveTransforms
from pointmac_ros.ros.watchdog import WARM_UP_SECONDS, Watchdog, seconds_for
from pointmac_ros.ros.worker import AbandonedError, Newest, Worker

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
        topic: str,
        health: Health,
        requests: Requests,
        watchdog: Watchdog,
        stack: ExitStack,
    ) -> None:
        self._node, self._settings, self._topic = node, settings, topic
        self._health, self._requests, self._watchdog = health, requests, watchdog
        self._outputs = Outputs(node, settings(), stack)
        self._scene = (
            PlanningScene(node, settings(), health, stack) if settings().planning_scene else None
        )
        self._transforms = LiveTransforms(node, settings())
        stack.callback(self._transforms.close)
        self._stream, self.service = (
            Worker(watchdog, self._on_fault, stack, niceness) for niceness in (0, 5)
        )
        self._frames: Newest[Arrival] = Newest()
        self.pipeline = self._stream.call(self._warm_pipeline)
        # Dropped by name, since the executor may hold on to our callbacks for a while.
        stack.callback(delattr, self, "pipeline")
        stack.callback(self.pipeline.close)
        self._for_requests = self.service.call(self._warm_second_pipeline)
        stack.callback(delattr, self, "_for_requests")
        self._shown: tuple[Answer, float] | None = None
        """The last answer and when it went out, until it goes stale."""

    def on_frame(self, messages: Sequence[Any]) -> None:
        self._health.count("received")
        if self._frames.swap(Arrival(messages, time.monotonic())):
            self._health.count("skipped")
        self._stream.schedule(self._answer_frame)

    def on_malformed(self, header: Header, error: InputError) -> None:
        """At once, so that it cannot displace a good frame that is waiting."""
        self._health.dropped("malformed")
        if header.stamp.sec >= 0:
            self._outputs.publish(Answer.failed(header, error))

    def on_time_jump(self) -> None:
        self._transforms.forget()
        self._node.get_logger().info(
            "time has jumped back; starting afresh", throttle_duration_sec=5
        )

    def on_request(self) -> None:
        self.service.schedule(self._answer_request)

    def newest(self) -> Answer | None:
        """The last answer, unless it has gone stale."""
        return shown[0] if (shown := self._shown) else None

    def check_freshness(self) -> None:
        if (lateness := self._stream.lateness) > _STUCK:
            self._health.warn(f"the worker is {lateness:.0f} s late with a frame")
            if self._is_overdue():
                self._go_stale("the worker is stuck")
        elif self._is_overdue():
            self._stream.schedule(self._go_stale_if_overdue)

    def rest(self) -> None:
        """Finish the frame in hand, and leave no consumer trusting the last answer."""
        if self._frames.swap(None):
            self._health.count("skipped")
        try:
            self._stream.call(self._go_stale)
        except AbandonedError:
            self._go_stale()

    def _answer_frame(self) -> None:
        if (arrival := self._frames.swap(None)) is None:
            return
        settings, pipeline = self._settings(), self.pipeline
        lookup = Lookup(self._transforms, arrival.messages[0].header)
        answer = self._answer(arrival, lookup, pipeline, settings)
        with pipeline.publishing():
            if self._scene and answer.frame:
                names = self._scene.update(answer.frame, answer.objects, lookup, settings)
                answer = replace(answer, collision_ids=names)
            self._outputs.publish(answer)
        self._shown = answer, (sent := time.monotonic())
        self._health.answered(
            answer, sent - arrival.time, pipeline.steps_for(settings, has_reference=False)
        )
        if waiting := self._requests.waiting_for(seconds_of(answer.header.stamp)):
            answer = replace(answer, objects=pipeline.with_all_views(answer.objects))
            for request in waiting:
                request.streamed = answer
            self.on_request()

    def _answer_request(self) -> None:
        """It leaves the tracks, the topics and the planning scene alone."""
        if (request := self._requests.next_ready()) is None:
            return
        try:
            self._requests.settle(request, self._fulfil(request))
        except InputError as error:
            self._requests.settle(request, str(error))
        except Exception as error:
            self._requests.settle(request, one_line(error))
            raise
        finally:
            self.on_request()

    def _fulfil(self, request: Request) -> Answer:
        start, pipeline, usual = time.monotonic(), self._for_requests, self._settings()
        kind = usual.input if usual.input in ("colours", "raw") else "labels"
        settings = replace(
            request.applied_to(usual, start), input=kind, tracking=False, planning_scene=False
        )
        if (streamed := request.streamed) is None:
            cloud = request.message.cloud
            check_message(kind, INPUTS[kind][0], cloud)
            return self._answer(
                Arrival([cloud], start), Lookup(self._transforms, cloud.header), pipeline, settings
            )
        self._watchdog.allow(settings.budget_ms / 1000)
        objects = pipeline.complete_again(streamed.objects, settings)
        return replace(
            streamed, objects=objects, seconds=streamed.seconds + time.monotonic() - start
        )

    def _answer(
        self, arrival: Arrival, lookup: Lookup, pipeline: Pipeline, settings: Settings
    ) -> Answer:
        def read(messages: Sequence[Any]) -> Frame:
            frame = Reader(settings, lookup, self._topic).read(messages)
            self._watchdog.allow(seconds_for(frame, settings, pipeline.steps_for(settings)))
            return frame

        answer = answer_frame(arrival.messages, read, pipeline, settings, arrival.time)
        if any(item.completion.status is Status.COMPLETED for item in answer.objects):
            self._watchdog.device_worked()
        if answer.error and not isinstance(answer.error, InputError):
            self._on_fault(answer.error)
        return answer

    def _on_fault(self, error: Exception) -> None:
        self._watchdog.failed(error)
        details = "".join(traceback.format_exception(error))
        self._health.error(f"a frame failed: {one_line(error)}", details)

    def _warm_pipeline(self) -> Pipeline:
        self._watchdog.allow(WARM_UP_SECONDS)
        if threads := self._settings().threads:
            torch.set_num_threads(threads)
        pipeline = Pipeline(self._settings())
        pipeline.warm_up()
        return pipeline

    def _warm_second_pipeline(self) -> Pipeline:
        self._watchdog.allow(WARM_UP_SECONDS)
        pipeline = self.pipeline.twin()
        pipeline.completer.warm_up()
        return pipeline

    def _go_stale(self, why: str = "input has stopped") -> None:
        """On the worker while that works, so that it cannot overtake an answer."""
        if shown := self._shown:
            # Stamped now, or a costmap would find no transform for it.
            now = self._node.get_clock().now().to_msg()
            header, self._shown = Header(stamp=now, frame_id=shown[0].header.frame_id), None
            self._outputs.publish(Answer(header, state="STALE", detail=self._watchdog.fault or why))

    def _go_stale_if_overdue(self) -> None:
        if self._is_overdue():
            self._go_stale()

    def _is_overdue(self) -> bool:
        shown, timeout = self._shown, self._settings().input_timeout
        return shown is not None and 0 < timeout < time.monotonic() - shown[1]
