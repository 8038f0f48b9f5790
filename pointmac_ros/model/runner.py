"""Takes a frame's objects to a device and back: one upload, one download and one wait."""

import logging
import time
from collections.abc import Sequence
from contextlib import nullcontext
from typing import Any

import numpy as np
import torch

from pointmac_ros.errors import one_line
from pointmac_ros.geometry.arrays import Floats, lengths
from pointmac_ros.model.graphs import Recording, record
from pointmac_ros.model.hot_path import HotPath, unpack
from pointmac_ros.model.network import Network

_BATCH_SIZES = (1, 4, 16)
_LAUNCHES = 16  # on a GPU, launching a batch's kernels counts as this many objects
_TOLERANCE = 0.002  # of patches on average, in object sizes: a tenth of their typical error

log = logging.getLogger(__name__)


class Runner:
    def __init__(self, network: Network, device: torch.device, guarded: bool) -> None:
        self._network, self._device, self._guarded = network.to(device), device, guarded
        self._cuda, self._largest = device.type == "cuda", _BATCH_SIZES[-1]
        self.recordings: dict[int, Recording] = {}
        """By batch size. Without them it runs eagerly."""

    def effort(self, objects: int) -> float:
        return objects + -(-objects // self._largest) * (_LAUNCHES if self._cuda else 1)

    def warm_up(self, rows: Floats) -> None:
        """Record graphs, in the lowest precision that gives eager execution's answers."""
        if not self._cuda or self.recordings:
            return
        for precision in ("high", "highest"):
            try:
                problem = self._record(rows, precision)
            except RuntimeError as error:
                problem = one_line(error)
            if not problem:
                return
            self.recordings = {}
            instead = (
                "trying float32" if precision == "high" else "running eagerly, which is slower"
            )
            log.warning("CUDA graphs of %s precision failed (%s); %s", precision, problem, instead)

    def run(self, rows: Sequence[Floats], steps: int) -> tuple[Floats, Floats, float]:
        """Each row's coefficients and offsets, and the seconds of the device's that steps took."""
        while True:
            try:
                with self._on_device(), torch.no_grad():
                    return self._run(rows, steps)
            except torch.cuda.OutOfMemoryError:
                if (tried := min(self._largest, len(rows))) == 1 and not self.recordings:
                    raise
            # Outside the handler, whose traceback still holds the failed batch's tensors.
            self.recordings = {size: r for size, r in self.recordings.items() if size <= tried // 2}
            self._largest = max(self.recordings, default=max(tried // 2, 1))
            torch.cuda.empty_cache()
            log.warning("%s ran out of memory; batches now hold %d", self._device, self._largest)

    def _run(self, rows: Sequence[Floats], steps: int) -> tuple[Floats, Floats, float]:
        staged = torch.empty(len(rows), len(rows[0]), pin_memory=self._cuda)
        np.stack(rows, out=staged.numpy())
        batches = staged.to(self._device, non_blocking=True).split(self._largest)
        answers, marks = zip(*(self._answer(batch, steps) for batch in batches), strict=True)
        fetched = torch.empty(len(rows), answers[0].shape[1], pin_memory=self._cuda)
        fetched.copy_(torch.cat(answers), non_blocking=True)
        if self._cuda:
            torch.cuda.current_stream().synchronize()
        stepping = sum(a.elapsed_time(b) / 1000 if self._cuda else b - a for a, b in marks)
        return *unpack(fetched.numpy(), self._network.offset_count), stepping

    def _answer(self, rows: torch.Tensor, steps: int) -> tuple[torch.Tensor, tuple[Any, Any]]:
        if sizes := [size for size in self.recordings if size >= len(rows)]:
            path, stages = self.recordings[min(sizes)]
            path.rows[: len(rows)].copy_(rows)  # the rest are old ones, and do not affect these
        else:
            stages = (path := HotPath(self._network, rows, self._guarded)).stages
        stages.encode()
        before = self._mark()
        for step in range(steps):
            (stages.later_step if step else stages.first_step)()
        after = self._mark()
        stages.answer()
        return path.answers[: len(rows)].clone(), (before, after)

    def _mark(self) -> Any:
        """The device's own time, since launches return long before their work is done."""
        if not self._cuda:
            return time.monotonic()
        event = torch.cuda.Event(enable_timing=True)
        event.record()
        return event

    def _record(self, rows: Floats, precision: str) -> str:
        """What is wrong with the graphs, if anything."""
        trials = {size: np.resize(rows, (size, rows.shape[1])) for size in _BATCH_SIZES}
        # They are recorded on other inputs than they are tried on, which shows any frozen value.
        expected = {size: self.run(list(trial), 3)[0] for size, trial in trials.items()}
        for size in (size for size in _BATCH_SIZES if size <= self._largest):
            inputs = torch.from_numpy(trials[size] / 2).to(self._device)
            with self._on_device(), torch.no_grad():
                self.recordings[size] = record(
                    HotPath(self._network, inputs, self._guarded), precision
                )
            found = self.run(list(trials[size]), 3)[0]
            if not (apart := lengths((found - expected[size])[..., 0, :3]).mean()) < _TOLERANCE:
                return f"their answers lie {apart:.2g} object sizes from eager execution's"
        return ""

    def _on_device(self) -> Any:
        return torch.cuda.device(self._device) if self._cuda else nullcontext()
