"""The lifecycle node: what each transition sets up, and takes down again."""

import gc
import logging
import traceback
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

from rclpy.lifecycle import LifecycleNode, LifecycleState, TransitionCallbackReturn

from pointmac_ros.errors import InputError
from pointmac_ros.ros.grasps import GraspService
from pointmac_ros.ros.health import Health
from pointmac_ros.ros.parameters import Parameters
from pointmac_ros.ros.requests import Requests
from pointmac_ros.ros.responder import Responder
from pointmac_ros.ros.subscriptions import Subscriptions
from pointmac_ros.ros.watchdog import Watchdog
from pointmac_ros.ros.worker import AbandonedError, repeating


class CompletionNode(LifecycleNode):
    """Raises `InputError` on a wrong parameter. `options` are those of any rclpy node."""

    def __init__(self, watchdog: Watchdog | None = None, **options: Any) -> None:
        super().__init__("pointmac", **options)
        self._frozen, self._watchdog = False, watchdog or Watchdog()
        self._configuration = Parameters(self, frozen=lambda: self._frozen)
        self._watchdog.hang_timeout = lambda: self._configuration.settings.hang_timeout
        self.health = Health(self)
        self._requests, self._grasps = Requests(self), GraspService(self)
        # What configuring and activating set up, to be undone in reverse.
        self._configured, self._active = ExitStack(), ExitStack()

    def autostart(self) -> bool:
        """Configure and activate, unless a lifecycle manager is to. False if that failed."""
        return not self._configuration.settings.autostart or all(
            trigger() == TransitionCallbackReturn.SUCCESS
            for trigger in (self.trigger_configure, self.trigger_activate)
        )

    def retire(self) -> None:
        """The process is about to end: tell consumers and callers, and say why if it is a fault."""
        self._active.close()
        if fault := self._watchdog.fault:
            self.health.error(f"exiting, as {fault}", self._watchdog.details)
            self.health.report()

    def release(self) -> None:
        """Undo everything, from any state."""
        self._active.close()
        self._configured.close()

    def on_configure(self, state: LifecycleState) -> TransitionCallbackReturn:
        return self._attempt(self._configure, undo=self.release)

    def on_activate(self, state: LifecycleState) -> TransitionCallbackReturn:
        return self._attempt(self._activate, undo=self._active.close)

    def on_deactivate(self, state: LifecycleState) -> TransitionCallbackReturn:
        self._active.close()
        return TransitionCallbackReturn.SUCCESS

    def on_cleanup(self, state: LifecycleState) -> TransitionCallbackReturn:
        self.release()
        return TransitionCallbackReturn.SUCCESS

    on_shutdown = on_error = on_cleanup

    def _attempt(
        self, transition: Callable[[], None], undo: Callable[[], None]
    ) -> TransitionCallbackReturn:
        try:
            transition()
            return TransitionCallbackReturn.SUCCESS
        except AbandonedError:
            pass  # `retire` says why
        except Exception as error:  # rclpy would swallow it without a word
            cause = str(error) if isinstance(error, InputError) else traceback.format_exc()
            self.get_logger().error(cause)
        undo()  # only now that the traceback is gone, which held what must be freed
        return TransitionCallbackReturn.FAILURE

    def _configure(self) -> None:
        settings, log, self._frozen = self._configuration.settings, self.get_logger(), True
        configured = self._configured
        configured.callback(gc.collect)  # the pipeline's threads and memory go when it does
        configured.callback(setattr, self, "_frozen", False)
        (core := logging.getLogger("pointmac_ros")).addHandler(self.health)
        configured.callback(core.removeHandler, self.health)
        self._inputs = Subscriptions(self, settings, self.health)
        configured.callback(delattr, self, "_inputs")
        self._responder = Responder(
            self,
            lambda: self._configuration.settings,
            next(iter(self._inputs.topics.values())),
            self.health,
            self._requests,
            self._watchdog,
            configured,
        )
        configured.callback(delattr, self, "_responder")
        self.health.device = str(self._responder.pipeline.completer.device)
        log.info(f"device {settings.device}: completing on {self.health.device}")
        if not settings.gravity_frame:
            log.info("no gravity_frame, so up is known only from a support plane")
        if not settings.fixed_frame:
            log.info("no fixed_frame, so velocity is relative to the input")

    def _activate(self) -> None:
        inputs, responder, active = self._inputs, self._responder, self._active
        active.callback(responder.rest)
        inputs.listen(responder, active)
        self._requests.accept(responder.on_request, inputs.explain_silence, active)
        self._grasps.accept(responder.newest, responder.service, active)
        repeating(self, 0.1, self._tick, active)
        self.health.explain_silence = inputs.explain_silence
        active.callback(setattr, self.health, "explain_silence", None)
        self.get_logger().info(f"ready: listening on {', '.join(inputs.topics.values())}")

    def _tick(self) -> None:
        """On one timer, since rclpy holds the GIL for up to a millisecond each time it wakes."""
        self._responder.check_freshness()
        self._inputs.match_publishers()
