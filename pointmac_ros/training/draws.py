"""Each step's batch. It follows from the seed and the step, so a resumed run repeats nothing."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch
from torch.utils.data import DataLoader, Dataset

from pointmac_ros.errors import InputError
from pointmac_ros.model.auxiliary import Corruption
from pointmac_ros.model.config import ModelConfig
from pointmac_ros.training.dataset import Batch, Source
from pointmac_ros.training.process_group import ProcessGroup
from pointmac_ros.training.recipe import Recipe

_REPLAYED_BATCHES = 256


class Draw(NamedTuple):
    """One step's batch and randomness."""

    batch: Batch
    corruption: Corruption
    shift: torch.Tensor
    """(2,), from 0 to 1: where the patches are sampled."""
    inner_steps: int
    """None are taken in joint training."""

    @classmethod
    def of(cls, batch: Batch, config: ModelConfig, seed: int, inner_steps: int) -> "Draw":
        device = batch.points.device
        shift = torch.rand(2, generator=torch.Generator().manual_seed(seed)).to(device)
        return cls(batch, Corruption.draw(config, seed, device), shift, inner_steps)

    @property
    def tensors(self) -> list[torch.Tensor]:
        return [*self.batch.tensors, *self.corruption, self.shift]


class Draws(Dataset[Batch | InputError]):
    def __init__(
        self, source: Source, recipe: Recipe, group: ProcessGroup, config: ModelConfig
    ) -> None:
        self._source, self._recipe, self._group, self._config = source, recipe, group, config

    def __getitem__(self, step: int) -> Batch | InputError:
        """New views."""
        rng = np.random.default_rng([self._recipe.seed, step, self._group.rank])
        share = math.ceil(self._recipe.batch_size / self._group.size)
        try:
            return self._source.batch(rng.integers(len(self._source), size=share), rng)
        except InputError as error:  # raised in a loader, it would come wrapped in a traceback
            return error

    def between(self, start: int, end: int, loaders: int) -> Iterator[Draw]:
        """On the group's device. `loaders` processes draw ahead, so that a GPU need not wait."""
        recipe, device, replay = self._recipe, self._group.device, _ReplayBuffer()
        renewals = range(start, end, recipe.reuse)
        pinned = device.type == "cuda"
        batches = DataLoader(self, None, sampler=renewals, num_workers=loaders, pin_memory=pinned)
        for first, new in zip(renewals, batches, strict=True):
            if isinstance(new, InputError):
                raise new
            batch = new.to(device)
            if recipe.reuse > 1:
                replay.add(batch)
            for step in range(first, min(first + recipe.reuse, end)):
                rng = np.random.default_rng([recipe.seed, step, self._group.rank, 1])
                # Any number of steps must help, as the budget may cut them short.
                most = self._config.steps * (step >= recipe.meta_start)
                yield Draw.of(
                    replay.sample(rng) if recipe.reuse > 1 else batch,
                    self._config,
                    seed=int(rng.integers(2**31)),
                    inner_steps=most and 1 + int(rng.integers(most)),
                )


class _ReplayBuffer:
    """The latest batches. A GPU takes views faster than processors can simulate them."""

    def __init__(self) -> None:
        self._added = 0

    def add(self, batch: Batch) -> None:
        self._size = size = len(batch.points)
        if not self._added:
            self._views = batch.map(lambda p: p.new_empty(_REPLAYED_BATCHES * size, *p.shape[1:]))
        start = self._added % _REPLAYED_BATCHES * size
        for stored, part in zip(self._views.tensors, batch.tensors, strict=True):
            stored[start : start + size] = part
        self._added += 1

    def sample(self, rng: np.random.Generator) -> Batch:
        rows = rng.choice(min(self._added, _REPLAYED_BATCHES) * self._size, self._size, False)
        chosen = torch.from_numpy(rows).to(self._views.points.device)
        return self._views.map(lambda part: part[chosen])
