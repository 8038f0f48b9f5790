"""The training loop: joint training, then meta-training, under one schedule."""

import logging
import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import torch
from tqdm import tqdm

from pointmac_ros.model.network import PointMAC
from pointmac_ros.training.curves import Plot, curves
from pointmac_ros.training.dataset import Source
from pointmac_ros.training.draws import Draw, Draws
from pointmac_ros.training.gradients import Differentiator
from pointmac_ros.training.optimiser import Optimiser
from pointmac_ros.training.process_group import ProcessGroup
from pointmac_ros.training.run import Progress, Run
from pointmac_ros.training.validation import Errors, validate

_VALIDATE_EVERY = 1000  # steps
_MOST_VALIDATIONS = 10  # in a run; simulating their views keeps a GPU waiting
_QUICK_VALIDATION = 384  # views

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Machine:
    """How to train here. Unlike the recipe, it may change whenever a run resumes."""

    group: ProcessGroup
    bfloat16: bool = False
    loaders: int = 0
    save_every: float = 60
    """Seconds."""


class Trainer:
    def __init__(self, run: Run, machine: Machine) -> None:
        self._run, self._machine, self._group = run, machine, machine.group
        network, self._step, optimiser_state = run.progress()
        self._network = network.to(self._group.device)
        if isinstance(network, PointMAC):
            for weight in network.loss_weights():
                weight.requires_grad_(run.recipe.calibrate)
        self._differentiate = Differentiator(self._network, machine.bfloat16)
        self._optimiser = Optimiser(self._network, run.recipe, machine.bfloat16)
        self._optimiser.restore(optimiser_state)
        if self._step >= run.recipe.steps:
            log.info("%s has finished; raise --steps, or choose another --out", run.folder)
        elif self._step:
            log.info("resuming from step %d", self._step)

    def train(self, training: Source, validation: Source, until: int | None = None) -> None:
        """Run to the recipe's last step and report, or stop early at step `until`."""
        recipe, leads, saved_at = self._run.recipe, self._group.leads, time.monotonic()
        end = recipe.steps if until is None else until
        every = _VALIDATE_EVERY * math.ceil(recipe.steps / _VALIDATE_EVERY / _MOST_VALIDATIONS)
        draws = Draws(training, recipe, self._group, self._network.config)
        ahead = draws.between(self._step, end, self._machine.loaders)
        bar = tqdm(ahead, "training", end, initial=self._step, unit="step", disable=not leads)
        with curves(self._run.folder / "tensorboard", self._step, leads) as plot:
            with bar, _flushing_denormals():
                for draw in bar:
                    losses = self._take_step(draw)
                    plot("loss", losses, self._step)
                    bar.set_postfix_str(f"error {losses['chamfer']:.2%}", refresh=False)
                    if leads and time.monotonic() - saved_at >= self._machine.save_every:
                        self._save()
                        saved_at = time.monotonic()
                    if leads and self._step % every == 0 and self._step < end:
                        self._validate(validation, _QUICK_VALIDATION, plot)
            if leads:
                self._save()
            if leads and until is None:
                errors = self._validate(validation, recipe.validation_views, plot)
                self._compare_with_start(validation, errors)

    def _take_step(self, draw: Draw) -> dict[str, float]:
        losses, gradients = self._differentiate(draw)
        self._optimiser.step(gradients, self._step, self._group)
        self._step += 1
        return dict(zip(losses, torch.stack(list(losses.values())).tolist(), strict=True))

    def _save(self) -> None:
        self._run.save(Progress(self._network, self._step, self._optimiser.state()))

    def _validate(self, views: Source, count: int, plot: Plot) -> Errors:
        errors = validate(self._network, views, count)
        log.info("step %d: validation error %s", self._step, errors)
        plot("validation", errors._asdict(), self._step)
        return errors

    def _compare_with_start(self, views: Source, after: Errors) -> None:
        start = self._run.start()
        if start and start.config.canonical == self._network.config.canonical:
            before = validate(
                start.to(self._group.device), views, self._run.recipe.validation_views
            )
            log.info("before fine-tuning: %s", before)
            log.info("fine-tuning removed %.1f%% of it", 100 * (1 - after.adapted / before.adapted))


@contextmanager
def _flushing_denormals() -> Iterator[None]:
    """Denormals can slow a CPU run fivefold. SciPy's k-d tree needs them, so switch back."""
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(False)
