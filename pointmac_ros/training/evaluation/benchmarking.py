"""Scoring a network's whole predicted surface on a benchmark, as the field's tables do."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import torch
from tqdm import tqdm

from pointmac_ros.errors import InputError
from pointmac_ros.geometry.arrays import Floats
from pointmac_ros.model.adaptation import adapt
from pointmac_ros.model.network import Network
from pointmac_ros.training.benchmarks.batches import scans_of
from pointmac_ros.training.benchmarks.pcn import CARS, PCNSet
from pointmac_ros.training.benchmarks.protocol import Benchmark, Sample
from pointmac_ros.training.evaluation.cases import spread
from pointmac_ros.training.evaluation.metrics import Distances, fidelity, minimal_matching
from pointmac_ros.training.evaluation.report import Report, Score

_BATCH_SIZE = 8
_F_THRESHOLD = 0.01


def score_benchmark(
    network: Network,
    benchmark: Benchmark,
    steps: int,
    limit: int | None = None,
    references: Sequence[Floats] = (),
) -> Report:
    """Samples without a true surface get Fidelity and, given `references`, MMD."""
    scale, scores, outputs = benchmark.squared_scale, [], []
    suffix = f"x{scale:.0f}"
    for sample, output in _outputs(network, benchmark, steps, limit):
        if sample.complete is None:
            metrics = {f"Fidelity {suffix}": scale * fidelity(sample.partial, output)}
            outputs.append(output.astype(np.float32))
        else:
            apart = Distances.between(output, sample.complete)
            metrics = {
                "CD-l1 x1000": 1e3 * apart.cd_l1,
                f"CD-l2 {suffix}": scale * apart.cd_l2,
                "F-score": apart.f_score(_F_THRESHOLD),
            }
        scores.append(Score(sample.category, metrics, sample.difficulty, sample.subject))
    if outputs and references:
        for score, distance in zip(scores, minimal_matching(outputs, references), strict=True):
            score.metrics[f"MMD {suffix}"] = scale * float(distance)
    return Report(scores, benchmark.by_category)


def reference_cars(folder: Path) -> list[Floats]:
    """Every whole car of the PCN data set."""
    splits = [PCNSet(folder, split, CARS) for split in ("train", "val", "test")]
    cars = [(split, index) for split in splits for index in range(len(split))]
    if not cars:
        raise InputError(f"{folder / 'PCN.json'} lists no car (taxonomy {CARS})")
    return [split.complete(i).astype(np.float32) for split, i in tqdm(cars, desc="reading cars")]


@torch.no_grad()
def _outputs(
    network: Network, benchmark: Benchmark, steps: int, limit: int | None
) -> Iterator[tuple[Sample, Floats]]:
    device, chosen = next(network.parameters()).device, spread(len(benchmark), limit)
    for start in tqdm(range(0, len(chosen), _BATCH_SIZE), desc="completing", unit="batch"):
        indices = chosen[start : start + _BATCH_SIZE].tolist()
        samples = [benchmark.sample(index, np.random.default_rng(index)) for index in indices]
        scans, frames = scans_of(samples, network.config)
        answer = adapt(network, scans.to(device), steps)
        clouds = answer.surfaces.sample(benchmark.output_points).points.cpu().double().numpy()
        for sample, frame, cloud in zip(samples, frames, clouds, strict=True):
            yield sample, frame.to_world(cloud)
