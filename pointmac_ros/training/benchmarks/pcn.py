"""The PCN data set (Yuan et al., 2018): eight ShapeNet categories, seen by a depth camera."""

from pathlib import Path

from numpy.random import Generator

from pointmac_ros.geometry.arrays import Floats
from pointmac_ros.training.benchmarks.protocol import (
    Benchmark,
    Sample,
    Split,
    as_input,
    listed_models,
    read_cloud,
)

CARS = "02958343"
_TRAINING_VIEWS = 8


class PCNSet(Benchmark):
    output_points = 16_384

    def __init__(self, folder: Path, split: Split, taxonomy: str | None = None) -> None:
        self._folder, self._training = folder / split, split == "train"
        models = listed_models(folder / "PCN.json", split)
        self._models = [model for model in models if taxonomy in (None, model.taxonomy)]

    def __len__(self) -> int:
        return len(self._models)

    def complete(self, index: int) -> Floats:
        taxonomy, _, name = self._models[index]
        return read_cloud(self._folder / "complete" / taxonomy / f"{name}.pcd")

    def sample(self, index: int, rng: Generator) -> Sample:
        taxonomy, category, name = self._models[index]
        view = rng.integers(_TRAINING_VIEWS) if self._training else 0
        partial = read_cloud(self._folder / "partial" / taxonomy / name / f"{view:02}.pcd")
        mirror = [rng.choice([-1, 1]), 1, rng.choice([-1, 1])] if self._training else [1, 1, 1]
        return Sample(as_input(partial, rng) * mirror, self.complete(index) * mirror, category)
