"""MVP (Pan et al., 2021): sixteen categories, 26 views a shape, in HDF5 files."""

from pathlib import Path
from typing import Any

import numpy as np
import numpy.typing as npt
from numpy.random import Generator

from pointmac_ros.errors import InputError, one_line
from pointmac_ros.training.benchmarks.protocol import (
    Benchmark,
    Sample,
    Split,
    checked_cloud,
    expected,
)

_VIEWS = 26
_CATEGORIES = dict(
    enumerate(
        [
            *("airplane", "cabinet", "car", "chair", "lamp", "sofa", "table", "watercraft"),
            *("bed", "bench", "bookshelf", "bus", "guitar", "motorbike", "pistol", "skateboard"),
        ]
    )
)


class MVPSet(Benchmark):
    """Reads the challenge's files or the older ones, which alone have more than 2,048 points."""

    squared_scale, by_category = 1e4, False

    def __init__(self, folder: Path, split: Split, points: int) -> None:
        name, self.output_points = "train" if split == "train" else "test", points
        inputs = truths = folder / f"MVP_{name.title()}_CP.h5"
        older = folder / f"mvp_{name}_input.h5"
        if points != 2048 or (older.is_file() and not inputs.is_file()):
            inputs, truths = older, folder / f"mvp_{name}_gt_{points}pts.h5"
        self._source = inputs
        self._partials, self._labels = _read(inputs, "incomplete_pcds"), _read(inputs, "labels")
        self._completes = _read(truths, "complete_pcds")
        if not len(self._partials) == self._labels.size == _VIEWS * len(self._completes):
            raise InputError(
                f"{inputs} must hold {_VIEWS} views and labels for each of {len(self._completes)} "
                f"shapes, not {len(self._partials)} views and {self._labels.size} labels"
            )

    def __len__(self) -> int:
        return len(self._partials)

    def sample(self, index: int, rng: Generator) -> Sample:
        source, label = f"sample {index} of {self._source}", int(self._labels.flat[index])
        return Sample(
            checked_cloud(self._partials[index], source),
            checked_cloud(self._completes[index // _VIEWS], source),
            _CATEGORIES.get(label, str(label)),
            subject=str(index // _VIEWS),
        )


def _read(path: Path, key: str) -> npt.NDArray[Any]:
    """An array, followed by its `novel_` counterpart where the file has one."""
    import h5py  # here, as only this set needs it

    try:
        with h5py.File(expected(path), "r") as file:
            if key not in file:
                raise InputError(f"{path} has no array named {key}")
            parts = [file[name][()] for name in (key, f"novel_{key}") if name in file]
    except OSError as error:
        raise InputError(f"{path} cannot be read as HDF5: {one_line(error)}") from error
    return parts[0] if len(parts) == 1 else np.concatenate(parts)
