"""A benchmark's samples as the network's input, and as training batches."""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.random import Generator

from pointmac_ros.completion.cluster import Cluster
from pointmac_ros.completion.preprocess import normalise, sample_evenly
from pointmac_ros.geometry.arrays import Floats, Ints
from pointmac_ros.geometry.object_frame import ObjectFrame
from pointmac_ros.geometry.sampling import farthest_points
from pointmac_ros.model.batch import Scans
from pointmac_ros.model.config import ModelConfig
from pointmac_ros.training.benchmarks.protocol import Benchmark, Sample
from pointmac_ros.training.dataset import Batch

_UP = np.array([0.0, 1, 0])
_AS_GIVEN = ObjectFrame(np.zeros(3), np.eye(3), 1.0)
_ORDERED = 1024  # true points that the losses need in farthest-point order


def scans_of(samples: Sequence[Sample], config: ModelConfig) -> tuple[Scans, list[ObjectFrame]]:
    """A network trained on a benchmark keeps its pose. One for robots is told only what is up."""
    even = [sample_evenly(Cluster(sample.partial, up=_UP), config.points) for sample in samples]
    return normalise(even, _AS_GIVEN if config.canonical else None)


class BenchmarkBatches:
    def __init__(self, benchmark: Benchmark, config: ModelConfig) -> None:
        self._benchmark, self._config = benchmark, config

    def __len__(self) -> int:
        return len(self._benchmark)

    def batch(self, indices: Ints, rng: Generator) -> Batch:
        samples = [self._benchmark.sample(int(index), rng) for index in indices]
        scans, frames = scans_of(samples, self._config)
        truths = [
            self._ordered(frame.to_local(np.asarray(sample.complete)), rng)
            for sample, frame in zip(samples, frames, strict=True)
        ]
        return Batch(scans, torch.stack(truths), None)

    def _ordered(self, points: Floats, rng: Generator) -> torch.Tensor:
        shuffled = np.resize(rng.permutation(points), (self._benchmark.output_points, 3))
        cloud = torch.from_numpy(shuffled).float()
        rank = torch.full([len(cloud)], _ORDERED)
        rank[farthest_points(cloud[None], _ORDERED)[0]] = torch.arange(_ORDERED)
        return cloud[rank.argsort(stable=True)]
