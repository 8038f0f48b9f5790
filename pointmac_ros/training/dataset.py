"""Prepared views as training batches, each time with other hints, another size and a mirror."""

from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import NamedTuple, Protocol

import numpy as np
import torch
from numpy.random import Generator

from pointmac_ros.completion.cluster import Cluster
from pointmac_ros.completion.preprocess import normalise
from pointmac_ros.geometry.arrays import Floats, Ints, unit
from pointmac_ros.geometry.clouds import transformed
from pointmac_ros.model.batch import Scans
from pointmac_ros.training.preparation import SHARD
from pointmac_ros.training.shards import VIEWS_PER_SPECIMEN

_NO_SENSOR, _NO_UP, _NO_PLANE = 0.12, 0.2, 0.3  # a plane tells up, so it goes whenever up does
_UP = np.array([0.0, 0, 1])


class Example(NamedTuple):
    """A view and the whole surface, in metres."""

    sample: Cluster
    points: Floats
    normals: Floats


class Batch(NamedTuple):
    """Scans, and their true surfaces (B, M, 3) in the same frames, in farthest-point order."""

    scans: Scans
    points: torch.Tensor
    normals: torch.Tensor | None
    """None for the benchmarks, which have none."""

    @property
    def tensors(self) -> list[torch.Tensor]:
        return [*self.scans, self.points, *([] if self.normals is None else [self.normals])]

    def map(self, change: Callable[[torch.Tensor], torch.Tensor]) -> "Batch":
        normals = None if self.normals is None else change(self.normals)
        return Batch(Scans(*map(change, self.scans)), change(self.points), normals)

    def to(self, device: torch.device) -> "Batch":
        return self.map(lambda part: part.to(device))

    def first(self, count: int) -> "Batch":
        return self.map(lambda part: part[:count])


class Source(Protocol):
    """Where batches come from."""

    def __len__(self) -> int: ...

    def batch(self, indices: Ints, rng: Generator) -> Batch: ...


class Views:
    """`exact` views keep their size and their handedness."""

    def __init__(self, paths: Iterable[Path], exact: bool = False) -> None:
        self._exact = exact
        shards = [{k: v.numpy() for k, v in SHARD.read(path)[0].items()} for path in paths]
        self._specimens = [(shard, row) for shard in shards for row in range(len(shard["scale"]))]

    def __len__(self) -> int:
        return len(self._specimens) * VIEWS_PER_SPECIMEN

    def batch(self, indices: Ints, rng: Generator) -> Batch:
        return batch_of([self._varied(*self.as_simulated(index), rng) for index in indices])

    def as_simulated(self, index: int) -> tuple[Example, float]:
        """With every hint, and each of them exact. Also the shape's diagonal."""
        shard, row = self._specimens[index // VIEWS_PER_SPECIMEN]
        view, scale = (row, index % VIEWS_PER_SPECIMEN), float(shard["scale"][row])
        origins = shard["poses"][view][shard["pose_of"][view]]
        points, origins, surface = (
            part.astype(np.float64)
            for part in (shard["points"][view], origins, shard["surface"][row])
        )
        sample = Cluster(points * scale, origins * scale, _UP, np.append(_UP, 0))
        return Example(sample, surface[:, :3] * scale, surface[:, 3:]), scale

    def _varied(self, example: Example, scale: float, rng: Generator) -> Example:
        sample, points, normals = example
        # An affine map keeps what hides what. It leaves round things round.
        size, height = np.exp(rng.normal(0, 0.07 if scale < 3 else 0.02, 2))
        stretch = np.ones(3) if self._exact else size * np.array([1, rng.choice([-1, 1]), height])
        sample = Cluster(sample.points * stretch, sample.viewpoints.squeeze() * stretch)
        return Example(
            with_fewer_hints(sample, scale, rng), points * stretch, unit(normals / stretch)
        )


def batch_of(examples: Sequence[Example]) -> Batch:
    scans, frames = normalise([example.sample for example in examples])
    surfaces = [
        (frame.to_local(example.points), transformed(example.normals, frame.rotation))
        for example, frame in zip(examples, frames, strict=True)
    ]
    return Batch(scans, *torch.from_numpy(np.array(surfaces, np.float32)).unbind(1))


def with_fewer_hints(sample: Cluster, scale: float, rng: Generator) -> Cluster:
    """Of an object on z = 0: some hints are withheld, and the others are a little off."""
    up = plane = None
    if rng.random() > _NO_UP:
        up = unit(_UP + rng.normal(0, 0.015, 3))
        plane = _support_plane(up, scale, rng) if rng.random() > _NO_PLANE else None
    sensor = sample.sensor_origin if rng.random() > _NO_SENSOR else None
    return sample.replace(sensor_origin=sensor, up=up, support_plane=plane)


def _support_plane(up: Floats, scale: float, rng: Generator) -> Floats:
    """The plane z = 0 as a robot would fit it. Some objects stand on others, well above it."""
    error = rng.normal(0, 0.005 if rng.random() < 0.7 else 0.025)
    stacked = rng.uniform(0, 1.2) if rng.random() < 0.05 else 0.0
    normal = up if rng.random() < 0.5 else unit(_UP + rng.normal(0, 0.015, 3))
    return np.append(normal, scale * (error + stacked))
