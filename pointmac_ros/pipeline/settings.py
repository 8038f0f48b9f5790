"""Every setting, declared once. Parameters, launch arguments, config/ and the docs follow from it.

The launch file imports this under whichever Python runs `ros2`, so it needs only the standard
library.
"""

from dataclasses import Field, dataclass, field, fields
from typing import Any

from pointmac_ros.completion.limits import MOST_STEPS, RANGES, Limits
from pointmac_ros.errors import InputError


def _setting(
    default: Any,
    help: str,
    span: tuple[float, float] | None = None,
    choices: tuple[str, ...] = (),
    live: bool = False,
) -> Any:
    """A `live` setting may change while the node runs; the others are read when it configures."""
    return field(
        default=default, metadata={"help": help, "span": span, "choices": choices, "live": live}
    )


def _limit(name: str, help: str) -> Any:
    return _setting(getattr(Limits, name), help, RANGES[name])


@dataclass(frozen=True)
class Settings:
    checkpoint: str = _setting("", "A checkpoint file. Empty: the shipped weights.")
    device: str = _setting("auto", "auto, cpu, cuda or cuda:N.")
    threads: int = _setting(2, "CPU threads for the network. 0: one for each core.", (0, 1024))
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
    reliability: str = _setting(
        "best_effort",
        "Of the input. Clouds over about 0.5 MB need reliable.",
        choices=("best_effort", "reliable"),
    )
    gravity_frame: str = _setting(
        "", "A frame whose z axis is up, such as base_link. Empty: up is unknown."
    )
    sensor_frame: str = _setting(
        "", "The frame at the sensor. Empty: the origin of the cloud's frame."
    )
    ignore_labels: tuple[int, ...] = _setting(
        (-1,),
        "Labels that are not objects. The support plane is found among their points.",
        live=True,
    )
    min_points: int = _limit(
        "min_points", "A cluster with fewer points passes through as measured."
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
    autostart: bool = _setting(
        True, "Configure and activate at start-up, with no lifecycle manager."
    )

    def __post_init__(self) -> None:
        for setting in fields(self):
            object.__setattr__(self, setting.name, _checked(setting, getattr(self, setting.name)))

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
        tuple: "a list of whole numbers",
    }
    span = setting.metadata["span"]
    return kinds[type(setting.default)] + (" from {:.10g} to {:.10g}".format(*span) if span else "")


def _checked(setting: "Field[Any]", given: Any) -> Any:
    value = _converted(given, type(setting.default))
    span, choices = setting.metadata["span"], setting.metadata["choices"]
    if (
        type(value) is not type(setting.default)
        or (isinstance(value, tuple) and any(type(item) is not int for item in value))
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
