"""What a training run is asked to do. It is kept in the run's folder, so a resumed run agrees."""

import json
import math
from dataclasses import asdict, dataclass, field, fields, replace
from pathlib import Path
from typing import Any

from pointmac_ros.atomic import write_atomically
from pointmac_ros.errors import InputError, one_line

_FORMAT_VERSION = 1


def _option(default: Any, help: str, least: float = 0, most: float = math.inf) -> Any:
    return field(default=default, metadata={"help": help, "range": (least, most)})


@dataclass(frozen=True)
class Recipe:
    meshes: str = _option(
        "", "a folder of meshes, in metres with z up; without it, only procedural shapes"
    )
    procedural_share: float = _option(0.5, "the share of shapes that are procedural", most=1)
    views: int = _option(190_464, "training views to simulate", least=1)
    validation_views: int = _option(3072, "validation views to simulate", least=1)
    steps: int = _option(13_000, "optimiser steps; may be changed on resuming", least=1)
    batch_size: int = _option(64, "views in a step", least=1)
    learning_rate: float = _option(0.008, "Muon's peak rate; AdamW takes a quarter of it", 1e-9, 1)
    seed: int = _option(0, "seeds the views, the initial weights and the batches", most=2**31)

    def __post_init__(self) -> None:
        for option in fields(self):
            value, (least, most) = getattr(self, option.name), option.metadata["range"]
            if not isinstance(value, str) and not least <= value <= most:
                limits = f"at least {least}" if most == math.inf else f"from {least} to {most}"
                raise InputError(f"{flag(option.name)} must be {limits}, not {value}")

    @classmethod
    def for_run(cls, folder: Path, asked: dict[str, Any]) -> "Recipe":
        """The recipe that `folder` was started with, or a new one from the options `asked`."""
        path = folder / "recipe.json"
        if not path.exists():
            return cls(**asked)
        started = cls._read(path)
        for name, value in asked.items():
            if name != "steps" and value != getattr(started, name):
                raise InputError(
                    f"{folder} was started with {flag(name)} {getattr(started, name)!r}, not "
                    f"{value!r}; leave the option out to resume, or choose another --out"
                )
        return replace(started, **asked)

    def save(self, folder: Path) -> None:
        text = json.dumps({"format_version": _FORMAT_VERSION, **asdict(self)}, indent=2)
        write_atomically(folder / "recipe.json", f"{text}\n".encode())

    @classmethod
    def _read(cls, path: Path) -> "Recipe":
        try:
            stored = dict(json.loads(path.read_bytes()))
            if (version := stored.pop("format_version", None)) != _FORMAT_VERSION:
                raise InputError(f"its format version is {version}, not {_FORMAT_VERSION}")
            return cls(**stored)
        except (ValueError, TypeError) as error:
            raise InputError(f"cannot read the recipe {path}: {one_line(error)}") from error


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")
