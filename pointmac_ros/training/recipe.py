"""What a training run is asked to do. It is kept in the run's folder, so a resumed run agrees."""

import json
import math
from collections.abc import Iterable
from dataclasses import Field, asdict, dataclass, field, fields, replace
from pathlib import Path
from typing import Any

from pointmac_ros.atomic import write_atomically
from pointmac_ros.errors import InputError, one_line
from pointmac_ros.model.config import PRESETS
from pointmac_ros.training.benchmarks import BENCHMARKS

UNITS = {"m": 1.0, "cm": 0.01, "mm": 0.001, "in": 0.0254}
FINE_TUNING: dict[str, Any] = {
    "exact": True,
    "procedural_share": 0.0,
    "views": 6144,
    "validation_views": 384,
    "steps": 600,
    "batch_size": 32,
    "learning_rate": 0.004,
}
"""The defaults that `--from` changes."""
_FORMAT_VERSION = 3  # version 2 lacks `blocks` and `reuse`, and 1 `scenes` too


def _number(default: float, help: str, least: float = 0, most: float = math.inf) -> Any:
    return field(default=default, metadata={"help": help, "range": (least, most)})


def _choice(default: str, help: str, choices: Iterable[str]) -> Any:
    return field(default=default, metadata={"help": help, "choices": tuple(choices)})


def _path(help: str) -> Any:
    return field(default="", metadata={"help": help, "path": True})


def _switch(default: bool, help: str) -> Any:
    return field(default=default, metadata={"help": help})


@dataclass(frozen=True)
class Recipe:
    preset: str = _choice("", "the network; by default shipped, or that of --from", PRESETS)
    start: str = _path("a checkpoint to fine-tune, or the word shipped")
    blocks: int = _number(0, "deepen the encoder and the decoder to so many blocks each", most=32)
    meshes: str = _path("a folder of meshes, z up; without it, only procedural shapes")
    units: str = _choice("", "of the meshes; by default metres", UNITS)
    exact: bool = _switch(
        False, "learn these very meshes: resize and mirror none, and validate on new views of them"
    )
    benchmark: str = _choice("", "train on this data set instead of simulated views", BENCHMARKS)
    data: str = _path("the benchmark's folder")
    procedural_share: float = _number(0.5, "the share of shapes that are procedural", most=1)
    views: int = _number(122_880, "training views to simulate", least=1)
    scenes: int = _number(
        0,
        "cluttered scenes to settle; with any, views never repeat and the network reads the frame",
    )
    validation_views: int = _number(3072, "validation views to simulate, or to use", least=1)
    steps: int = _number(10_000, "optimiser steps; may be changed on resuming", least=1)
    meta_share: float = _number(0.2, "the share of steps, at the end, that meta-train", most=1)
    calibrate: bool = _switch(True, "meta-learn how much each adaptation loss weighs")
    batch_size: int = _number(64, "views in a step", least=1)
    reuse: int = _number(1, "steps for each batch of new views; the rest replay recent ones", 1)
    learning_rate: float = _number(0.008, "Muon's peak rate; AdamW takes a quarter of it", 1e-9, 1)
    seed: int = _number(0, "seeds the views, the initial weights and the batches", most=2**31)

    def __post_init__(self) -> None:
        for option in fields(self):
            _check(option, getattr(self, option.name))
        if bool(self.benchmark) != bool(self.data):
            raise InputError("--benchmark and --data go together: the set's name, and its folder")
        if self.scenes and (self.benchmark or self.exact):
            raise InputError(
                "--scenes resizes its meshes, so it needs --no-exact and no --benchmark"
            )
        if self.benchmark and self.meshes:
            raise InputError("train on either --benchmark or --meshes, not both")

    @property
    def meta_start(self) -> int:
        """The first step of meta-training."""
        return round((1 - self.meta_share) * self.steps)

    @classmethod
    def for_run(
        cls,
        folder: Path,
        asked: dict[str, Any],
        defaults: dict[str, Any],
        changeable: tuple[str, ...],
    ) -> "Recipe":
        """The recipe that `folder` was started with, or a new one from the options `asked`."""
        path = folder / "recipe.json"
        if not path.exists():
            return cls(**defaults | asked)
        started = cls._read(path)
        for name, value in asked.items():
            if name in changeable or value == (old := getattr(started, name)):
                continue
            if not any(folder.rglob("*.safetensors")):  # a false start, which made nothing
                return cls(**defaults | asked)
            how = f"with {flag(name)} {old!r}, not {value!r}"
            raise InputError(
                f"{folder} was started {f'without {flag(name)}' if old == '' else how}; "
                "leave the option out to resume, or choose another --out"
            )
        return replace(started, **asked)

    def save(self, folder: Path) -> None:
        text = json.dumps({"format_version": _FORMAT_VERSION, **asdict(self)}, indent=2)
        write_atomically(folder / "recipe.json", f"{text}\n".encode())

    @classmethod
    def _read(cls, path: Path) -> "Recipe":
        try:
            stored = dict(json.loads(path.read_bytes()))
            if (version := stored.pop("format_version", None)) not in range(1, _FORMAT_VERSION + 1):
                raise InputError(f"its format version is {version}, not 1 to {_FORMAT_VERSION}")
            return cls(**stored)
        except (ValueError, TypeError) as error:
            raise InputError(f"cannot read the recipe {path}: {one_line(error)}") from error


def flag(name: str) -> str:
    return "--from" if name == "start" else "--" + name.replace("_", "-")


def _check(option: "Field[Any]", value: Any) -> None:
    if "range" in option.metadata:
        least, most = option.metadata["range"]
        if not least <= value <= most:
            limits = f"at least {least}" if most == math.inf else f"from {least} to {most}"
            raise InputError(f"{flag(option.name)} must be {limits}, not {value}")
    if value and value not in (choices := option.metadata.get("choices", [value])):
        raise InputError(f"{flag(option.name)} must be one of {', '.join(choices)}, not {value!r}")
