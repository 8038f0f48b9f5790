"""Joint training on the completion and Bi-Aux losses, in a folder from which it can resume."""

import logging
import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path

import numpy as np
import torch
from tqdm import tqdm

from pointmac_ros.model.checkpoint import save_checkpoint
from pointmac_ros.model.config import ModelConfig
from pointmac_ros.model.network import PointMAC
from pointmac_ros.tensor_files import TensorFormat
from pointmac_ros.training.dataset import Views
from pointmac_ros.training.losses import joint_loss
from pointmac_ros.training.optimiser import Optimiser
from pointmac_ros.training.recipe import Recipe
from pointmac_ros.training.team import Team
from pointmac_ros.training.validation import validate

STATE = TensorFormat("training state", version=1)
_VALIDATE_EVERY = 1000  # steps
_QUICK_VALIDATION = 384  # views

log = logging.getLogger(__name__)


class Trainer:
    """Each step's batch follows from the seed and the step, so a resumed run repeats nothing."""

    def __init__(self, folder: Path, recipe: Recipe, team: Team, bfloat16: bool) -> None:
        self.checkpoint = folder / "model.safetensors"
        self._state = folder / "state.safetensors"
        self._recipe, self._team, self._bfloat16 = recipe, team, bfloat16
        tensors, details = STATE.read(self._state) if self._state.exists() else ({}, {})
        torch.manual_seed(recipe.seed)
        self._network = PointMAC(ModelConfig(**details.get("config", {}))).to(team.device)
        self._optimiser = Optimiser(self._network, recipe.learning_rate, recipe.steps)
        self._step: int = details.get("step", 0)
        if tensors:
            self._network.load_state_dict({n: tensors.pop(n) for n in self._network.state_dict()})
            self._optimiser.restore(tensors)
            log.info("resuming from step %d", self._step)

    def train(self, training: Views, validation: Views, save_every: float) -> None:
        """Run to the recipe's last step, saving every `save_every` seconds."""
        steps, saved_at = self._recipe.steps, time.monotonic()
        progress = tqdm(
            initial=self._step,
            total=steps,
            desc="training",
            unit="step",
            disable=not self._team.leads,
        )
        with progress, _flushing_denormals():
            while self._step < steps:
                chamfer = self._take_step(training)
                progress.set_postfix_str(f"error {chamfer:.2%}", refresh=False)
                progress.update()
                if time.monotonic() - saved_at >= save_every:
                    self._save()
                    saved_at = time.monotonic()
                if self._step % _VALIDATE_EVERY == 0 and self._step < steps:
                    self._report(validation, _QUICK_VALIDATION)
        self._save()
        self._report(validation, len(validation))

    def _take_step(self, views: Views) -> float:
        rng = np.random.default_rng([self._recipe.seed, self._step, self._team.rank])
        share = math.ceil(self._recipe.batch_size / self._team.size)
        batch = views.batch(rng.integers(len(views), size=share), rng)
        seed = int(rng.integers(2**31))
        losses = joint_loss(self._network, batch.to(self._team.device), seed, self._bfloat16)
        self._optimiser.step(losses["total"], self._step, self._team)
        self._step += 1
        return losses["chamfer"].item()

    def _save(self) -> None:
        if not self._team.leads:
            return
        tensors = {**self._network.state_dict(), **self._optimiser.state()}
        STATE.write(self._state, tensors, step=self._step, config=asdict(self._network.config))
        save_checkpoint(self._network, self.checkpoint)

    def _report(self, views: Views, count: int) -> None:
        if not self._team.leads:
            return
        before, after = validate(self._network, views, count)
        log.info(
            "step %d: validation error %.3f%% of object size, %.3f%% after adaptation",
            *(self._step, 100 * before, 100 * after),
        )


@contextmanager
def _flushing_denormals() -> Iterator[None]:
    """Denormals can slow a CPU run fivefold. SciPy's k-d tree needs them, so switch back."""
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(False)
