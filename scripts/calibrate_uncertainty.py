"""Scale a checkpoint's uncertainty on a training run's pack of validation scenes.

Training fits it to the mean error of all predicted points. What a robot acts on are the inferred
ones. Of those, 86% should lie within twice their uncertainty, as exponential errors would.
"""

import argparse
import copy
import math
from pathlib import Path

import numpy as np

from pointmac_ros import Completer, Status
from pointmac_ros.geometry.search import distances_to
from pointmac_ros.model.checkpoint import save_checkpoint
from pointmac_ros.model.decoder import CHANNELS, TERMS
from pointmac_ros.model.network import StaticNetwork
from pointmac_ros.training.evaluation.frames import frames_of
from pointmac_ros.training.evaluation.sets import FrameSet
from pointmac_ros.training.pack import Pack

WITHIN = 1 - math.exp(-2)
OBJECTS, POINTS_EACH = 800, 200


def needed_factor(completer: Completer, scored: FrameSet) -> float:
    rng, ratios = np.random.default_rng(0), []
    for case, result in zip(scored.cases, scored.complete(completer, steps=0), strict=True):
        if result.status is Status.COMPLETED and case.surface is not None:
            rows = rng.permutation(np.flatnonzero(~result.observed))[:POINTS_EACH]
            ratios += [distances_to(result.points[rows], case.surface) / result.uncertainty[rows]]
    return float(np.quantile(np.concatenate(ratios), WITHIN)) / 2


def scaled(network: StaticNetwork, factor: float) -> StaticNetwork:
    network = copy.deepcopy(network)
    # The constant term of each patch's last channel is the log of its uncertainty.
    *_, bias = network.decoder.unfold.parameters()
    bias.data.view(-1, TERMS, CHANNELS)[:, 0, -1] += math.log(factor)
    return network


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("checkpoint", "pack", "out"):
        parser.add_argument(name, type=Path)
    arguments = parser.parse_args()
    completer = Completer.load(arguments.checkpoint, "cpu")
    factor = needed_factor(completer, FrameSet(frames_of(Pack.load(arguments.pack), OBJECTS)))
    assert isinstance(completer.network, StaticNetwork)  # since `load` refuses the PCN baseline
    save_checkpoint(scaled(completer.network, factor), arguments.out)
    print(f"wrote {arguments.out}, with {factor:.2f} times the uncertainty")


if __name__ == "__main__":
    main()
