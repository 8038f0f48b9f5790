"""The benchmarks by name."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

from pointmac_ros.errors import InputError
from pointmac_ros.training.benchmarks.kitti import KITTISet
from pointmac_ros.training.benchmarks.mvp import MVPSet
from pointmac_ros.training.benchmarks.pcn import CARS, PCNSet
from pointmac_ros.training.benchmarks.protocol import Benchmark, Split
from pointmac_ros.training.benchmarks.shapenet import ShapeNetSet

OPENERS: dict[str, Callable[[Path, Split], Benchmark]] = {
    "pcn": PCNSet,
    "pcn-cars": partial(PCNSet, taxonomy=CARS),
    "shapenet-55": partial(ShapeNetSet, lists="ShapeNet-55"),
    "shapenet-34": partial(ShapeNetSet, lists="ShapeNet-34"),
    "shapenet-unseen21": partial(ShapeNetSet, lists="ShapeNet-Unseen21"),
    "mvp": partial(MVPSet, points=2048),
    **{f"mvp-{points}": partial(MVPSet, points=points) for points in (4096, 8192, 16_384)},
    "kitti": KITTISet,
}


def open_benchmark(name: str, folder: Path, split: Split) -> Benchmark:
    """Its first and last samples are read at once, so that a wrong layout shows before any work."""
    benchmark = OPENERS[name](folder, split)
    if not len(benchmark):
        raise InputError(f"{folder} lists no {split} sample of {name}")
    for index in (0, len(benchmark) - 1):
        benchmark.sample(index, np.random.default_rng(0))
    return benchmark
