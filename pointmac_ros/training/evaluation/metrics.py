"""The field's measures of a completed cloud, in float64."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from scipy.spatial import KDTree
from tqdm import tqdm

from pointmac_ros.geometry.arrays import Floats

_PROBES = 256
_MARGIN = 6  # standard errors by which a probed distance may overstate the whole


class Distances(NamedTuple):
    """From each predicted point to the truth, and from each true point to the prediction."""

    stray: Floats
    missed: Floats

    @classmethod
    def between(cls, predicted: Floats, truth: Floats) -> "Distances":
        return cls(distances(predicted, truth), distances(truth, predicted))

    @property
    def cd_l1(self) -> float:
        """Unsquared, and halved."""
        return float(self.stray.mean() + self.missed.mean()) / 2

    @property
    def cd_l2(self) -> float:
        """Squared, and not halved."""
        return float(np.mean(self.stray**2) + np.mean(self.missed**2))

    def f_score(self, threshold: float) -> float:
        precision, recall = (float(np.mean(side < threshold)) for side in self)
        return 2 * precision * recall / (precision + recall) if precision + recall else 0.0


def distances(queries: Floats, cloud: Floats) -> Floats:
    return KDTree(cloud).query(queries)[0]


def fidelity(partial: Floats, predicted: Floats) -> float:
    return float(np.mean(distances(partial, predicted) ** 2))


def minimal_matching(outputs: Sequence[Floats], references: Sequence[Floats]) -> Floats:
    """Each output's smallest CD-l2 to any reference.

    KITTI makes 14 million pairs. So each is first estimated from a few points of either side, and
    worked out in full only if it could still be the smallest.
    """
    there, back = _probe(outputs, references), _probe(references, outputs).swapaxes(1, 2)
    floors = there[0] + back[0] - _MARGIN * np.sqrt(there[1] + back[1])
    smallest = np.full(len(outputs), np.inf)
    for row, output in enumerate(tqdm(outputs, desc="matching", leave=False)):
        for column in floors[row].argsort():
            if floors[row, column] > smallest[row]:
                break
            smallest[row] = min(smallest[row], Distances.between(output, references[column]).cd_l2)
    return smallest


def _probe(sources: Sequence[Floats], targets: Sequence[Floats]) -> Floats:
    """(2, sources, targets): estimates of the mean squared distance, and their variances."""
    rng = np.random.default_rng(0)
    probes = np.stack([rng.choice(source, _PROBES) for source in sources])
    threads = torch.get_num_threads()
    squares = (KDTree(target).query(probes, workers=threads)[0] ** 2 for target in targets)
    progress = tqdm(squares, desc="probing", total=len(targets), leave=False)
    return np.stack([[each.mean(1), each.var(1) / _PROBES] for each in progress], axis=-1)


def overlap(a: Floats, b: Floats) -> float:
    """Intersection over union of two convex polygons (N, 2), each given anticlockwise."""
    common = a
    for start, end in zip(b, np.roll(b, -1, 0), strict=True):
        inside = _cross(end - start, common - start)
        clipped = []
        for this in range(len(common)):
            if (inside[this] >= 0) != (inside[this - 1] >= 0):
                share = inside[this - 1] / (inside[this - 1] - inside[this])
                clipped.append(common[this - 1] + share * (common[this] - common[this - 1]))
            if inside[this] >= 0:
                clipped.append(common[this])
        common = np.reshape(clipped, (-1, 2))
    return _area(common) / max(_area(a) + _area(b) - _area(common), 1e-30)


def _area(polygon: Floats) -> float:
    return float(_cross(polygon, np.roll(polygon, -1, 0)).sum()) / 2


def _cross(a: Floats, b: Floats) -> Floats:
    return a[..., 0] * b[..., 1] - a[..., 1] * b[..., 0]
