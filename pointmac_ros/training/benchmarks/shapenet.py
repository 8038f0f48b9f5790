"""ShapeNet-55 and ShapeNet-34 (Yu et al., 2021): whole shapes with one end cut away."""

import json
from itertools import product
from pathlib import Path

import numpy as np
import torch
from numpy.random import Generator

from pointmac_ros.errors import InputError, one_line
from pointmac_ros.geometry.arrays import Floats, lengths, unit
from pointmac_ros.geometry.sampling import farthest_points
from pointmac_ros.training.benchmarks.protocol import (
    INPUT_POINTS,
    Benchmark,
    Sample,
    Split,
    checked_cloud,
    expected,
)

_REMOVED = {"simple": 2048, "moderate": 4096, "hard": 6144}
_TEST_CUTS = list(product(_REMOVED, product([1.0, -1.0], repeat=3)))


class ShapeNetSet(Benchmark):
    """A test split has 24 samples a shape: three difficulties from eight viewpoints."""

    output_points = 8192

    def __init__(self, folder: Path, split: Split, lists: str) -> None:
        self._folder, self._training = folder, split == "train"
        listing = expected(folder / lists / ("train.txt" if self._training else "test.txt"))
        self._files = listing.read_text("utf-8-sig", errors="replace").split()
        self._names = _category_names(folder / "shapenet_synset_dict.json")

    def __len__(self) -> int:
        return len(self._files) * (1 if self._training else len(_TEST_CUTS))

    def sample(self, index: int, rng: Generator) -> Sample:
        if self._training:
            difficulty, viewpoint = "", unit(rng.normal(size=3))
            removed = int(rng.integers(_REMOVED["simple"], _REMOVED["hard"] + 1))
        else:
            index, cut = divmod(index, len(_TEST_CUTS))
            difficulty, corner = _TEST_CUTS[cut]
            removed, viewpoint = _REMOVED[difficulty], np.array(corner)
        complete = self._read(self._folder / "shapenet_pc" / self._files[index])
        rest = complete[lengths(complete - viewpoint).argsort(kind="stable")[removed:]]
        order = farthest_points(torch.from_numpy(rest)[None], INPUT_POINTS, from_first=True)
        taxonomy = self._files[index].partition("-")[0]
        category = self._names.get(taxonomy, taxonomy)
        return Sample(rest[order[0].numpy()], complete, category, difficulty, self._files[index])

    def _read(self, path: Path) -> Floats:
        """Centred, and scaled into the unit sphere."""
        expected(path)
        try:
            stored = np.load(path, allow_pickle=False)
        except (ValueError, EOFError) as error:
            raise InputError(f"{path} is not an array of numbers in NumPy's format") from error
        points = checked_cloud(stored, path)
        if len(points) != self.output_points or not np.ptp(points, axis=0).any():
            raise InputError(f"{path} must hold a shape of {self.output_points} points")
        points -= points.mean(0)
        return points / lengths(points).max()


def _category_names(path: Path) -> dict[str, str]:
    """The file is optional: without it, categories go by their numbers."""
    try:
        names = dict(json.loads(path.read_bytes())) if path.is_file() else {}
    except (ValueError, TypeError) as error:
        raise InputError(f"{path} must map taxonomy ids to names ({one_line(error)})") from error
    return {taxonomy: str(name) for taxonomy, name in names.items()}
