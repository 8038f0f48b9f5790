"""A run's folder: its data, the network that it starts from, and the state that it resumes from."""

from dataclasses import asdict, replace
from pathlib import Path
from typing import NamedTuple

import torch

from pointmac_ros.errors import InputError
from pointmac_ros.model.checkpoint import SHIPPED, load_checkpoint, save_checkpoint
from pointmac_ros.model.config import ModelConfig
from pointmac_ros.model.network import Network, build_network
from pointmac_ros.tensor_files import TensorFormat
from pointmac_ros.training.benchmarks.batches import BenchmarkBatches
from pointmac_ros.training.benchmarks.catalogue import open_benchmark
from pointmac_ros.training.dataset import Source, Views
from pointmac_ros.training.drawn_views import DrawnViews
from pointmac_ros.training.pack import Pack
from pointmac_ros.training.preparation import prepare_packs, prepare_views
from pointmac_ros.training.recipe import Recipe

STATE = TensorFormat("training state", version=2)

_ADDED = ("merge.weight", "contract.weight", "project.weight", "project.bias")


class Progress(NamedTuple):
    network: Network
    step: int
    optimiser: dict[str, torch.Tensor]


class Run:
    def __init__(self, folder: Path, recipe: Recipe) -> None:
        self.folder, self.recipe = folder, recipe
        self.checkpoint = folder / "model.safetensors"
        self._state, self._start = folder / "state.safetensors", folder / "start.safetensors"

    def prepare(self, workers: int) -> tuple[Source, Source]:
        """The training and validation data. After this, the folder can go to another machine."""
        recipe, start = self.recipe, self.start()
        if recipe.benchmark:
            config = self._config(start)
            sources: list[Source] = [
                BenchmarkBatches(open_benchmark(recipe.benchmark, Path(recipe.data), split), config)
                for split in ("train", "val")
            ]
            recipe.save(self.folder)
        elif recipe.scenes:
            training, validation = map(Pack.load, prepare_packs(self.folder, recipe))
            sources = [
                DrawnViews(training, references=recipe.meta_share > 0),
                DrawnViews(validation),
            ]
        else:
            sources = [Views(p, recipe.exact) for p in prepare_views(self.folder, recipe, workers)]
        if start and not self._start.exists():
            save_checkpoint(start, self._start)
        return sources[0], sources[1]

    def start(self) -> Network | None:
        """The network to fine-tune, if any."""
        if not self.recipe.start:
            return None
        named = SHIPPED if self.recipe.start == "shipped" else Path(self.recipe.start)
        path = self._start if self._start.exists() else named
        network = load_checkpoint(path)
        if self.recipe.preset not in ("", network.config.preset):
            raise InputError(f"{path} has the preset {network.config.preset}; leave --preset out")
        return network

    def progress(self) -> Progress:
        """Where the run stands: as last saved, or at its very beginning."""
        if self._state.exists():
            tensors, details = STATE.read(self._state)
            network = build_network(ModelConfig(**details["config"]))
            network.load_state_dict({name: tensors.pop(name) for name in network.state_dict()})
            return Progress(network, details["step"], tensors)
        start = self.start()
        torch.manual_seed(self.recipe.seed)
        network = build_network(self._config(start))
        if start:
            # New blocks, like a new reader of the frame, add nothing at first.
            weights = {n: w * (not n.endswith(_ADDED)) for n, w in network.state_dict().items()}
            network.load_state_dict(weights | start.state_dict())
        return Progress(network, 0, {})

    def save(self, progress: Progress) -> None:
        network, step, optimiser = progress
        tensors = {**network.state_dict(), **optimiser}
        STATE.write(self._state, tensors, step=step, config=asdict(network.config))
        save_checkpoint(network, self.checkpoint)

    def _config(self, start: Network | None) -> ModelConfig:
        config = start.config if start else ModelConfig(self.recipe.preset or "shipped")
        meets_references = bool(self.recipe.scenes and self.recipe.meta_share)
        return replace(
            config,
            canonical=bool(self.recipe.benchmark),
            reads_frame=config.reads_frame or bool(self.recipe.scenes),
            reads_reference=config.reads_reference
            or (meets_references and config.preset == "shipped"),
            encoder_blocks=max(config.encoder_blocks, self.recipe.blocks),
            decoder_blocks=max(config.decoder_blocks, self.recipe.blocks),
            steps=config.steps if config.adapts else 0,
        )
