"""Every setting, declared once. Parameters, launch arguments, config/ and the docs follow from it.

The launch file imports this under whichever Python runs `ros2`, so it needs only the standard
library.
"""

import operator
from dataclasses import Field, dataclass, field, fields
from typing import Any

from pointmac_ros.completion.limits import MOST_STEPS, RANGES, Limits
from pointmac_ros.errors import InputError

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
        "best_effort",
        "Of the input. Messages over about 0.5 MB need reliable.",
        choices=("best_effort", "reliable"),
    )
    pairing_ms: float = _setting(
        20.0, "The most by which the stamps of two messages of one frame differ.", (0, 10_000)
    )
    input_timeout: float = _setting(
        1.0, "Seconds without a frame until the output goes stale. 0: never.", (0, 3600), live=True
    )
    resize_masks: bool = _setting(
        False, "Stretch a mask of another size. Only for registered images.", live=True
    )
    cluster_gap: float = _setting(
        0.015, "Metres that part two objects, for the input raw or colours.", (0.001, 10), live=True
    )
    support_clearance: float = _setting(
        0.01,
        "Points within so many metres of the support belong to it.",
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
    workspace_max: tuple[float, ...] = _setting((_EVERYWHERE,) * 3, "Its upper corner.", live=True)
    checkpoint: str = _setting("", "A checkpoint file. Empty: the shipped weights.")
    device: str = _setting("auto", "auto, cpu, cuda or cuda:N.")
    threads: int = _setting(
        2, "CPU threads, of which eight at most are used. 0: one for each core.", (0, 1024)
    )
    steps: int = _setting(
        -1,
        "The most adaptation steps for an object. -1: the checkpoint's default.",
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
        "measured_points", "An object's measured points are thinned evenly past this count."
    )
    surface_points: int = _limit(
        "surface_points",
        "Samples of an object's predicted surface; those in gaps become inferred points.",
    )
    min_inferred_points: int = _limit(
        "min_inferred_points",
        "Sample more densely until an object has this many, unless it was seen from all sides.",
    )
    respect_free_space: bool = _setting(
        True, "Drop inferred points that the sensor saw through. Turn it off for glass.", live=True
    )
    tracking: bool = _setting(True, "Give lasting ids. If false, an id is the label.", live=True)
    track_timeout: float = _setting(
        2.0, "Seconds for which a hidden object keeps its id.", (0, 3600), live=True
    )
    max_views: int = _setting(
        6, "Earlier views that a still object keeps. Needs fixed_frame.", (0, 16), live=True
    )
    publish_detections: bool = _setting(False, "Publish ~/detections. Needs vision_msgs.")
    planning_scene: bool = _setting(
        False, "Keep MoveIt's scene up to date. fixed_frame must be its planning frame."
    )
    collision_shape: str = _setting("mesh", "What MoveIt gets.", choices=("mesh", "box"), live=True)
    collision_padding: float = _setting(
        0.005, "Metres round a collision shape, beyond its uncertainty.", (0, 10), live=True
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
        if self.planning_scene and not (self.fixed_frame and self.tracking):
            raise InputError("planning_scene needs tracking, and fixed_frame set to MoveIt's")

    @property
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
    if kind is float and type(value) is int:
        return float(value)
    if kind is int and type(value) is float and value.is_integer():
        return int(value)
    if kind is tuple and not isinstance(value, str):
        return () if value is None else tuple(value) if hasattr(value, "__len__") else (value,)
    return value
