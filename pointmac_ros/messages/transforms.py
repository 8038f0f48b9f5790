"""Transforms at a message's stamp, from tf2 or from a bag, and what they add to a frame."""

from abc import ABC, abstractmethod
from dataclasses import replace
from typing import Any

from pointmac_ros.errors import input_log
from pointmac_ros.geometry.poses import Pose
from pointmac_ros.messages.geometry import seconds_of
from pointmac_ros.pipeline.frame import Frame
from pointmac_ros.pipeline.settings import Settings


class NoTransformError(Exception):
    """Its text says why."""


class Transforms(ABC):
    @abstractmethod
    def find(self, source: str, header: Any, wait: bool) -> Pose:
        """From `source` to the header's frame at its stamp, or else a `NoTransformError`."""

    @abstractmethod
    def forget(self) -> None:
        """Time has jumped back, so what was heard of moving frames is of another time."""


class Lookup:
    """The transforms into one message's frame. Each is sought once."""

    def __init__(self, transforms: Transforms, header: Any) -> None:
        self.header, self._transforms = header, transforms
        self._found: dict[str, Pose | None] = {header.frame_id: Pose()}

    def __call__(self, source: str) -> Pose | None:
        """One that cannot be had is None, with a warning. Only the first is waited for in vain."""
        if source not in self._found:
            wait, self._found[source] = all(self._found.values()), None
            try:
                self._found[source] = self._transforms.find(source, self.header, wait)
            except NoTransformError as error:
                input_log.warning(
                    f"completing without a transform from {source!r} to {self.header.frame_id!r}, "
                    f"and skipping what needs it: {error}"
                )
        return self._found[source]

    def if_known(self, source: str) -> Pose | None:
        try:
            return self._transforms.find(source, self.header, wait=False)
        except NoTransformError:
            return None


def with_transforms(frame: Frame, settings: Settings, lookup: Lookup) -> Frame:
    gravity, fixed = (
        lookup(n) if n else None for n in (settings.gravity_frame, settings.fixed_frame)
    )
    workspace = lookup(settings.workspace_frame) if settings.workspace_frame else Pose()
    links = {name: lookup(name) for shape in settings.robot for name in shape.frames}
    if settings.sensor_frame and frame.sensor_is_assumed:
        sensor = lookup(settings.sensor_frame)
        frame = frame.seen_from(sensor.translation if sensor else None)
    return replace(
        frame,
        name=lookup.header.frame_id,
        stamp=seconds_of(lookup.header.stamp),
        up=gravity.rotation[:, 2] if gravity else None,
        to_fixed=fixed.inverse() if fixed else None,
        to_workspace=workspace.inverse() if workspace else None,
        links={name: pose for name, pose in links.items() if pose},
    )
