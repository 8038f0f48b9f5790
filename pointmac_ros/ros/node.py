"""The lifecycle node. Callbacks only check a message and hand it over; the worker does the rest."""

import time
import traceback
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import NamedTuple

from rclpy.lifecycle import LifecycleNode, LifecycleState, TransitionCallbackReturn
from rclpy.qos import QoSProfile, ReliabilityPolicy
from sensor_msgs.msg import PointCloud2
from std_msgs.msg import Header

from pointmac_ros.errors import InputError, one_line
from pointmac_ros.messages.pointcloud2 import view_cloud
from pointmac_ros.messages.records import Records, frame_of
from pointmac_ros.pipeline.pipeline import Pipeline
from pointmac_ros.ros.health import Health
from pointmac_ros.ros.outputs import Outputs
from pointmac_ros.ros.parameters import Parameters
from pointmac_ros.ros.transforms import Transforms
from pointmac_ros.ros.worker import NewestFirstWorker


class Arrival(NamedTuple):
    header: Header
    records: Records
    time: float


class CompletionNode(LifecycleNode):
    """Raises `InputError` on a wrong parameter."""

    def __init__(self) -> None:
        super().__init__("pointmac")
        self._pipeline: Pipeline | None = None
        self._configuration = Parameters(self, frozen=lambda: self._pipeline is not None)
        self._health = Health(self)
        # What configuring and activating set up, to be undone in reverse.
        self._configured, self._active = ExitStack(), ExitStack()

    def autostart(self) -> bool:
        """Configure and activate, unless a lifecycle manager is to. False if that failed."""
        return not self._configuration.settings.autostart or all(
            trigger() == TransitionCallbackReturn.SUCCESS
            for trigger in (self.trigger_configure, self.trigger_activate)
        )

    def release(self) -> None:
        """Undo everything, from any state."""
        self._active.close()
        self._configured.close()
        self._pipeline = None

    def on_configure(self, state: LifecycleState) -> TransitionCallbackReturn:
        settings = self._configuration.settings
        try:
            self._pipeline = Pipeline(settings)
            self._worker = NewestFirstWorker(self._answer)
            self._configured.callback(self._worker.close)
            self._worker.call(self._pipeline.warm_up)
            self._transforms = Transforms(self, settings, self._health.warn)
            self._configured.callback(self._transforms.close)
            self._outputs = Outputs(self)
            self._configured.callback(self._outputs.close)
        except Exception as error:  # rclpy would swallow it without a word
            self.get_logger().error(
                str(error) if isinstance(error, InputError) else traceback.format_exc()
            )
            self.release()
            return TransitionCallbackReturn.FAILURE
        self._health.device = str(self._pipeline.completer.device)
        self.get_logger().info(f"device {settings.device}: completing on {self._health.device}")
        return TransitionCallbackReturn.SUCCESS

    def on_activate(self, state: LifecycleState) -> TransitionCallbackReturn:
        reliability = ReliabilityPolicy[self._configuration.settings.reliability.upper()]
        qos = QoSProfile(depth=1, reliability=reliability)
        subscription = self.create_subscription(PointCloud2, "clusters", self._on_cloud, qos)
        self._active.callback(self._worker.drain)
        self._active.callback(self.destroy_subscription, subscription)
        self._active.callback(setattr, self._health, "topic", None)
        self._health.topic = subscription.topic_name
        self.get_logger().info(f"ready: listening on {subscription.topic_name}")
        return TransitionCallbackReturn.SUCCESS

    def on_deactivate(self, state: LifecycleState) -> TransitionCallbackReturn:
        self._active.close()
        return TransitionCallbackReturn.SUCCESS

    def on_cleanup(self, state: LifecycleState) -> TransitionCallbackReturn:
        self.release()
        return TransitionCallbackReturn.SUCCESS

    on_shutdown = on_error = on_cleanup

    def _on_cloud(self, message: PointCloud2) -> None:
        now = time.monotonic()
        self._health.count("received")
        with self._containing_faults(message.header):
            # Checked here, so that a malformed message cannot displace a good one that is waiting.
            if self._worker.offer(Arrival(message.header, view_cloud(message), now)):
                self._health.count("skipped")

    def _answer(self, arrival: Arrival) -> None:
        assert self._pipeline is not None
        with self._containing_faults(arrival.header):
            frame = self._transforms.add_hints(frame_of(arrival.records), arrival.header)
            self._pipeline.settings = self._configuration.settings
            objects = self._pipeline.process(frame, arrival.time)
            self._outputs.publish(arrival.header, objects, time.monotonic() - arrival.time)
            self._health.answered(objects, time.monotonic() - arrival.time)

    @contextmanager
    def _containing_faults(self, header: Header) -> Iterator[None]:
        """Whatever goes wrong costs this frame, and no other."""
        try:
            yield
        except InputError as error:
            self._health.count("malformed")
            self._health.warn(f"dropped a cloud: {error}")
        except Exception as error:
            self._health.count("failed")
            self._health.error(f"a frame failed: {one_line(error)}", traceback.format_exc())
            self._outputs.publish_failure(header, one_line(error))
