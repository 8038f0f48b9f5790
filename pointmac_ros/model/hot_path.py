"""A batch's whole way through the network, as stages that a CUDA graph can record.

They read one tensor and write another. None asks the device for a value, copies from the host or
has a shape that depends on the data.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import torch

from pointmac_ros.geometry.arrays import Floats
from pointmac_ros.model.adaptation import Adaptation, NoAdaptation, begin
from pointmac_ros.model.batch import FACTS, Scans
from pointmac_ros.model.decoder import CHANNELS, TERMS
from pointmac_ros.model.network import Network


class Stages(NamedTuple):
    encode: Callable[[], None]
    first_step: Callable[[], None]
    """It also encodes the noisy scans."""
    later_step: Callable[[], None]
    answer: Callable[[], None]


class HotPath:
    """`rows` (B, ...) are from `pack`, and their offsets change in place."""

    answers: torch.Tensor
    """(B, ...), for `unpack`."""
    _adaptation: Adaptation | NoAdaptation

    def __init__(self, network: Network, rows: torch.Tensor, guarded: bool) -> None:
        self._network, self.rows, self._guarded = network, rows, guarded

    @property
    def stages(self) -> Stages:
        return Stages(self._encode, self._step, self._step, self._answer)

    def _encode(self) -> None:
        count = self._network.config.points
        points, rays, plane, facts, self._offsets = self.rows.split(
            [3 * count, 3 * count, 4, FACTS, self._network.offset_count], dim=1
        )
        scans = Scans(points.unflatten(1, (-1, 3)), rays.unflatten(1, (-1, 3)), plane, facts)
        self._adaptation = begin(self._network, scans, self._offsets)

    def _step(self) -> None:
        self._adaptation.step()
        # A recorded step must leave its result where its next replay will look.
        self._adaptation.offsets = self._offsets.copy_(self._adaptation.offsets)

    def _answer(self) -> None:
        surfaces, offsets = self._adaptation.answer(self._guarded)
        self.answers = torch.cat([offsets, surfaces.coefficients.flatten(1)], dim=1)


def pack(scan: Sequence[Floats], offsets: Floats) -> Floats:
    """One object's rows of `Scans` and its offsets, as one row."""
    return np.concatenate([part.ravel() for part in (*scan, offsets)], dtype=np.float32)


def unpack(answers: Floats, offset_count: int) -> tuple[Floats, Floats]:
    """Copies of the coefficients (B, patches, terms, channels) and the offsets."""
    offsets, coefficients = np.split(answers, [offset_count], axis=1)
    return coefficients.reshape(len(answers), -1, TERMS, CHANNELS).copy(), offsets.copy()
