"""What all benchmarks have in common, and reading their files with errors that name them."""

import json
from abc import ABC, abstractmethod
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np
import numpy.typing as npt
from numpy.random import Generator

from pointmac_ros.errors import InputError, one_line
from pointmac_ros.formats.records import vectors
from pointmac_ros.geometry.arrays import Floats

Split = Literal["train", "val", "test"]
INPUT_POINTS = 2048


class Sample(NamedTuple):
    """In the data set's own pose and scale."""

    partial: Floats
    complete: Floats | None
    category: str
    difficulty: str = ""
    subject: str = ""
    """Names the shape, where a split has several samples of each."""


class Benchmark(ABC):
    """One split of a data set. Training samples are augmented as the protocol says."""

    output_points: int
    squared_scale = 1e3
    """What the field's tables multiply squared distances by."""
    by_category = True
    """Whether the overall score is a mean over categories, rather than over samples."""

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def sample(self, index: int, rng: Generator) -> Sample: ...


class Model(NamedTuple):
    taxonomy: str
    category: str
    name: str


def expected(path: Path) -> Path:
    if not path.is_file():
        raise InputError(f"expected the file {path}; docs/evaluation.md gives each set's layout")
    return path


def listed_models(path: Path, split: Split) -> list[Model]:
    """The models of a split in a list such as PCN.json."""
    content = expected(path).read_bytes()
    try:
        return [
            Model(str(entry["taxonomy_id"]), str(entry["taxonomy_name"]), str(name))
            for entry in json.loads(content)
            for name in entry[split]
        ]
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(
            f"{path} must list objects with taxonomy_id, taxonomy_name and {split} "
            f"({one_line(error)})"
        ) from error


def checked_cloud(points: npt.ArrayLike, source: object) -> Floats:
    cloud = np.asarray(points)
    if cloud.ndim != 2 or cloud.shape[1] != 3 or not len(cloud) or cloud.dtype.kind not in "fiu":
        raise InputError(f"{source} must hold (N, 3) numbers, not {cloud.shape} of {cloud.dtype}")
    if not np.isfinite(cloud).all():
        raise InputError(f"{source} has NaN or Inf points")
    return cloud.astype(np.float64)


def read_cloud(path: Path) -> Floats:
    from pointmac_ros.formats.clouds import read_scan

    return checked_cloud(vectors(read_scan(expected(path), suffix=".pcd").records), path)


def as_input(points: Floats, rng: Generator) -> Floats:
    """At most 2,048 points, at random. Zero padding is no surface, so it goes and none is added."""
    real = points.any(1)
    return rng.permutation(points[real] if real.any() else points)[:INPUT_POINTS]
