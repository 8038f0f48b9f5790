"""Every setting, declared once. Parameters, launch arguments, config/ and the docs follow from it.

The launch file imports this under whichever Python runs `ros2`, so it needs only the standard
library.
"""

import difflib
import math
import operator
from contextlib import suppress
from dataclasses import Field, dataclass, field, fields
from functools import cached_property
from numbers import Integral, Real
from os import PathLike, fspath
from typing import Any, NamedTuple

from pointmac_ros.completion.limits import MOST_STEPS, RANGES, Limits
from pointmac_ros.errors import InputError
from pointmac_ros.formats.units import METRES_IN

INPUTS = {
    "labels": ("clusters",),
    "colours": ("clusters",),
    "cluster_clouds": ("clusters",),
    "autoware": ("clusters",),
    "depth_mask": ("depth", "mask", "camera_info"),
    "depth_yolo": ("depth", "detections", "camera_info"),
    "boxes": ("cloud", "detections"),
    "raw": ("cloud",),
}
"""Each kind of input, and the settings that name its topics."""
_EVERYWHERE = 1e9
_ROBOT_SHAPES = {"sphere": (1, 1), "box": (1, 3), "capsule": (2, 1)}  # frames, and sizes


def _setting(
    default: Any,
    help: str,
    span: tuple[float, float] | None = None,
    choices: tuple[str, ...] = (),
    live: bool = False,
    commas: bool = False,
) -> Any:
    """A `live` setting may change while the node runs; the others are read when it configures.

    Text with `commas` is a list of names, and may be given as a list.
    """
    metadata = {"help": help, "span": span, "choices": choices, "live": live, "commas": commas}
    return field(default=default, metadata=metadata)


def _limit(name: str, help: str) -> Any:
    return _setting(getattr(Limits, name), help, RANGES[name], live=True)


def _topic(name: str, kind: str) -> Any:
    readers = ", ".join(input for input, topics in INPUTS.items() if name in topics)
    return _setting(name, f"The topic with {kind}, for the input {readers}.")


class RobotShape(NamedTuple):
    kind: str
    frames: tuple[str, ...]
    size: tuple[float, ...]
    offset: tuple[float, ...]

    @classmethod
    def parse(cls, text: str) -> "RobotShape":
        shape, at, place = text.partition(" at ")
        kind, *words = shape.split()
        frames, sizes = _ROBOT_SHAPES.get(kind.lower(), (0, 0))
        with suppress(ValueError):
            size = tuple(map(float, words[frames:]))
            offset = tuple(map(float, place.split())) if at else (0.0, 0.0, 0.0)
            finite = all(map(math.isfinite, size + offset))
            if frames and len(size) == sizes and len(offset) == 3 and finite and min(size) > 0:
                return cls(kind.lower(), tuple(words[:frames]), size, offset)
        raise InputError(
            f"robot_shapes has {text!r}, which is not sphere FRAME RADIUS, box FRAME X Y Z or "
            "capsule FRAME FRAME RADIUS, in metres and optionally followed by at X Y Z"
        )


@dataclass(frozen=True)
class Settings:
    input: str = _setting("labels", "What the segmenter sends.", choices=tuple(INPUTS))
    clusters: str = _topic("clusters", "segmented points")
    cloud: str = _topic("cloud", "the whole cloud")
    depth: str = _topic("depth", "the depth image")
    mask: str = _topic("mask", "the instance mask")
    camera_info: str = _topic("camera_info", "the depth's intrinsics")
    detections: str = _topic("detections", "detections")
    reliability: str = _setting(
        "auto",
        "QoS reliability of the input subscriptions. auto: reliable if every publisher is.",
        choices=("auto", "best_effort", "reliable"),
    )
    pairing_ms: float = _setting(
        20.0, "Maximum difference between the stamps of one frame's messages.", (0, 10_000)
    )
    input_timeout: float = _setting(
        1.0, "Seconds without a frame until the output goes stale. 0: never.", (0, 3600), live=True
    )
    resize_masks: bool = _setting(
        False, "Stretch a mask of another size. Only for registered images.", live=True
    )
    depth_image: str = _setting(
        "auto",
        "Whether depth and mask are raw, with the distortion in camera_info, or rectified. "
        "auto: rectified if the name of the depth topic has rect in it.",
        choices=("auto", "raw", "rectified"),
        live=True,
    )
    cluster_gap: float = _setting(
        0.015,
        "Minimum gap between two clusters, in metres, for the input raw or colours.",
        (0.001, 10),
        live=True,
    )
    support_clearance: float = _setting(
        0.01,
        "Points this close to the table or ground, in metres, belong to it.",
        (0.001, 10),
        live=True,
    )
    gravity_frame: str = _setting(
        "", "A frame whose z axis is up, such as base_link. Empty: up is unknown."
    )
    sensor_frame: str = _setting(
        "", "The frame at the sensor. Empty: the origin of the input's frame."
    )
    fixed_frame: str = _setting(
        "", "A frame in which still things stay still, such as odom. Empty: none."
    )
    transform_wait_ms: float = _setting(
        20.0, "The longest wait for a frame's transforms. It comes out of the budget.", (0, 1000)
    )
    ignore_labels: tuple[int, ...] = _setting(
        (-1,),
        "Labels, mask values or 0xRRGGBB colours that are not objects.",
        live=True,
    )
    classes: str = _setting(
        "", "The only classes to keep, with commas. Empty: all.", live=True, commas=True
    )
    ignore_classes: str = _setting("", "Classes to leave out, with commas.", live=True, commas=True)
    min_score: float = _setting(0.0, "Leave out objects that score less.", (0, 100), live=True)
    workspace_frame: str = _setting("", "The frame of the workspace. Empty: the input's.")
    workspace_min: tuple[float, ...] = _setting(
        (-_EVERYWHERE,) * 3, "The lower corner of the box that objects must lie in.", live=True
    )
    workspace_max: tuple[float, ...] = _setting(
        (_EVERYWHERE,) * 3, "The upper corner of that box.", live=True
    )
    robot_shapes: str = _setting(
        "",
        "Shapes on tf frames whose points are left out, with commas: sphere FRAME RADIUS, "
        "box FRAME X Y Z or capsule FRAME FRAME RADIUS, each optionally followed by at X Y Z.",
        live=True,
        commas=True,
    )
    checkpoint: str = _setting("", "A checkpoint file. Empty: the shipped weights.")
    device: str = _setting("auto", "auto, cpu, cuda or cuda:N.")
    threads: int = _setting(
        2, "CPU threads, of which eight at most are used. 0: one for each core.", (0, 1024)
    )
    steps: int = _setting(
        -1,
        "The most adaptation steps for an object. -1: the checkpoint's number for an object that "
        "has a lookalike in the frame, and none for the others, unless the checkpoint was trained "
        "without lookalikes.",
        (-1, MOST_STEPS),
        live=True,
    )
    budget_ms: float = _setting(
        100.0,
        "The time from a frame's arrival to its answer. 0: no limit.",
        (0, 3_600_000),
        live=True,
    )
    hang_timeout: float = _setting(
        120.0,
        "Seconds by which a frame may overrun before the node exits, to be restarted. 0: never.",
        (0, 86_400),
        live=True,
    )
    min_points: int = _limit(
        "min_points", "A smaller cluster passes through as measured; raw and colours omit it."
    )
    max_size: float = _limit("max_size", "A longer cluster, in metres, passes through as measured.")
    measured_points: int = _limit(
        "measured_points", "An object's measured points are downsampled past this count."
    )
    surface_points: int = _limit(
        "surface_points",
        "Samples of a predicted surface, densest where it is sure. Those in gaps are kept.",
    )
    min_inferred_points: int = _limit(
        "min_inferred_points",
        "Sample more densely until an object has this many, unless it was seen from all sides.",
    )
    respect_free_space: bool = _setting(
        True,
        "Drop inferred points that the sensor saw through, or that lie inside a neighbour. "
        "Turn it off for glass.",
        live=True,
    )
    tracking: bool = _setting(
        True, "Keep ids and shapes across frames. If false, an id is the label.", live=True
    )
    track_timeout: float = _setting(
        2.0, "Seconds for which a hidden object keeps its id.", (0, 3600), live=True
    )
    max_views: int = _setting(
        6, "Maximum number of earlier views that a tracked object keeps.", (0, 16), live=True
    )
    parts: str = _setting("", "A folder of known parts, as meshes or clouds. Empty: none.")
    parts_units: str = _setting(
        "", "Of the files in parts: m, cm, mm, in or ft. Empty: metres, and millimetres are caught."
    )
    learn_parts: bool = _setting(
        False, "Save objects that were seen from all round to the folder parts.", live=True
    )

    publish_detections: bool = _setting(False, "Publish ~/detections. Needs vision_msgs.")
    planning_scene: bool = _setting(
        False, "Keep MoveIt's scene up to date. fixed_frame must be its planning frame."
    )
    collision_shape: str = _setting(
        "mesh", "The kind of collision shape sent to MoveIt.", choices=("mesh", "box"), live=True
    )
    collision_padding: float = _setting(
        0.005, "Metres round a collision shape, beyond twice its uncertainty.", (0, 10), live=True
    )
    collision_deadband: float = _setting(
        0.01, "Metres by which a shape must change to be sent again.", (0, 10), live=True
    )
    autostart: bool = _setting(
        True, "Configure and activate at start-up, with no lifecycle manager."
    )

    def __post_init__(self) -> None:
        for setting in fields(self):
            object.__setattr__(self, setting.name, _checked(setting, getattr(self, setting.name)))
        if any(map(operator.ge, self.workspace_min, self.workspace_max)):
            raise InputError("workspace_min must be below workspace_max on every axis")
        self.robot  # noqa: B018 (parsing checks it)
        if self.parts_units not in ("", *METRES_IN):
            raise InputError(
                f"parts_units must be {' or '.join(METRES_IN)}, not {self.parts_units!r}"
            )
        if self.learn_parts and not self.parts:
            raise InputError("learn_parts needs parts, the folder to save them in")
        if self.planning_scene and not (self.fixed_frame and self.tracking):
            raise InputError("planning_scene needs tracking, and fixed_frame set to MoveIt's")

    @cached_property
    def robot(self) -> list[RobotShape]:
        entries = (entry.strip(" []'\"") for entry in self.robot_shapes.split(","))
        return [RobotShape.parse(entry) for entry in entries if entry]

    @property
    def has_workspace(self) -> bool:
        return (self.workspace_min, self.workspace_max) != (
            Settings.workspace_min,
            Settings.workspace_max,
        )

    @cached_property
    def limits(self) -> Limits:
        return Limits(**{name: getattr(self, name) for name in RANGES})


def allowed(setting: "Field[Any]") -> str:
    """What a setting accepts, in words."""
    if choices := setting.metadata["choices"]:
        return " or ".join(choices)
    kinds = {
        bool: "true or false",
        int: "a whole number",
        float: "a number",
        str: "text",
        tuple: "three numbers" if _is_point(setting.default) else "a list of whole numbers",
    }
    span = setting.metadata["span"]
    return kinds[type(setting.default)] + (" from {:.10g} to {:.10g}".format(*span) if span else "")


def _is_point(value: Any) -> bool:
    floats = isinstance(value, tuple) and all(type(v) is float and v == v for v in value)
    return floats and len(value) == 3


def _checked(setting: "Field[Any]", given: Any) -> Any:
    value = _converted(given, type(setting.default))
    if setting.metadata["commas"] and isinstance(given, list):
        value = ", ".join(map(str, given))
    if _is_point(setting.default) and isinstance(value, tuple):
        value = tuple(_converted(item, float) for item in value)
        wrong_items = not _is_point(value)
    else:
        wrong_items = isinstance(value, tuple) and any(type(item) is not int for item in value)
    span, choices = setting.metadata["span"], setting.metadata["choices"]
    if (
        type(value) is not type(setting.default)
        or wrong_items
        or (span and not span[0] <= value <= span[1])
        or (choices and value not in choices)
    ):
        raise InputError(f"{setting.name} must be {allowed(setting)}, not {given!r}")
    return value


def _converted(value: Any, kind: type) -> Any:
    """Forgive what YAML does to honest values: 50 for 50.0, one label for a list, null for []."""
    if kind is str and isinstance(value, PathLike):
        return fspath(value)
    if isinstance(value, Real) and not isinstance(value, bool):  # NumPy's numbers too
        value = int(value) if isinstance(value, Integral) else float(value)
    if kind is float and type(value) is int:
        return float(value)
    if kind is int and type(value) is float and value.is_integer():
        return int(value)
    if kind is tuple and not isinstance(value, str):
        return () if value is None else tuple(value) if hasattr(value, "__len__") else (value,)
    return value


def unknown_parameter(name: str) -> str:
    """What to say about a name that is no setting."""
    similar = difflib.get_close_matches(name.lower(), [s.name for s in fields(Settings)], n=1)
    return f"there is no parameter {name!r}" + "".join(f"; did you mean {s}?" for s in similar)
