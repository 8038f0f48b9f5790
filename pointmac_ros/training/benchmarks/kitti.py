"""KITTI cars, as PCN prepared them: real LiDAR clusters with boxes, and no true surface."""

from pathlib import Path

import numpy as np
from numpy.random import Generator

from pointmac_ros.errors import InputError, one_line
from pointmac_ros.geometry.arrays import Floats, lengths
from pointmac_ros.training.benchmarks.protocol import (
    Benchmark,
    Sample,
    Split,
    as_input,
    checked_cloud,
    expected,
    listed_models,
    read_cloud,
)


class KITTISet(Benchmark):
    output_points = 16_384

    def __init__(self, folder: Path, split: Split) -> None:
        if split != "test":
            raise InputError("kitti has no true surfaces to train on; its protocol uses pcn-cars")
        self._folder, self._models = folder, listed_models(folder / "KITTI.json", split)

    def __len__(self) -> int:
        return len(self._models)

    def sample(self, index: int, rng: Generator) -> Sample:
        """Posed like a PCN car: centred on its box, one unit long along x, with y up."""
        _, category, name = self._models[index]
        points = read_cloud(self._folder / "cars" / f"{name}.pcd")
        corners = _read_box(self._folder / "bboxes" / f"{name}.txt")
        x, y = edge = (corners[3] - corners[0])[:2]
        length = lengths(edge)
        axes = np.array([[x, y, 0], [0, 0, length], [-y, x, 0]]) / length
        centre = (corners.min(0) + corners.max(0)) / 2
        return Sample(as_input((points - centre) @ axes.T / length, rng), None, category)


def _read_box(path: Path) -> Floats:
    text = expected(path).read_text("utf-8-sig", errors="replace")
    rows = [line.split() for line in text.splitlines() if line.strip()]
    try:
        corners = np.array(rows, float)
    except ValueError as error:
        raise InputError(f"{path} must hold rows of three numbers: {one_line(error)}") from error
    if len(checked_cloud(corners, path)) != 8 or not (corners[3] - corners[0])[:2].any():
        raise InputError(f"{path} must hold the eight corners of a box")
    return corners
