"""Each step's batch. It follows from the seed and the step, so a resumed run repeats nothing."""

import math
from collections.abc import Iterator

import numpy as np
from torch.utils.data import DataLoader, Dataset

from pointmac_ros.errors import InputError
from pointmac_ros.training.dataset import Source
from pointmac_ros.training.objective import Draw
from pointmac_ros.training.process_group import ProcessGroup
from pointmac_ros.training.recipe import Recipe


class Draws(Dataset[Draw | InputError]):
    def __init__(
        self, source: Source, recipe: Recipe, group: ProcessGroup, most_inner_steps: int
    ) -> None:
        self._source, self._recipe, self._group = source, recipe, group
        self._most_inner_steps = most_inner_steps

    def __getitem__(self, step: int) -> Draw | InputError:
        try:
            return self.at(step)
        except InputError as error:  # raised in a loader, it would come wrapped in a traceback
            return error

    def at(self, step: int) -> Draw:
        recipe, group = self._recipe, self._group
        rng = np.random.default_rng([recipe.seed, step, group.rank])
        share = math.ceil(recipe.batch_size / group.size)
        batch = self._source.batch(rng.integers(len(self._source), size=share), rng)
        # Any number of steps must help, as the budget may cut them short.
        meta = step >= recipe.meta_start and self._most_inner_steps > 0
        seed, inner_steps = rng.integers(2**31), 1 + rng.integers(self._most_inner_steps or 1)
        return Draw(batch, int(seed), int(inner_steps) if meta else 0)

    def between(self, start: int, end: int, loaders: int) -> Iterator[Draw]:
        """`loaders` processes draw ahead, so that a GPU need not wait."""
        for draw in DataLoader(self, None, sampler=range(start, end), num_workers=loaders):
            if isinstance(draw, InputError):
                raise draw
            yield draw
