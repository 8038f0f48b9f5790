"""Where the network runs. Torch can run any network anywhere; the fused kernels are faster on a
CPU, and serve a network only once they have been shown to give torch's answers for it."""

import logging
import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from typing import Protocol

import numpy as np
import torch

from pointmac_ros.completion.cluster import Cluster
from pointmac_ros.completion.device_geometry import DeviceGeometry
from pointmac_ros.completion.limits import Limits
from pointmac_ros.completion.preprocess import Scan
from pointmac_ros.errors import one_line, raise_if_interrupted
from pointmac_ros.geometry.arrays import Floats, lengths
from pointmac_ros.model.fused import encoder
from pointmac_ros.model.fused.adaptation import FusedAdaptation, FusedNetwork
from pointmac_ros.model.graphs import HotPath, Recording, pack, record, unpack
from pointmac_ros.model.network import GuidedPointMAC, Network

Input = tuple[Scan, Floats | None]
"""An object's scan, and the offsets that its adaptation goes on from."""

Output = tuple[Floats, Floats]
"""An object's patch coefficients, and its offsets."""

_GRAPH_SIZES = (1, 4, 16)
_LAUNCHES = 16  # on a GPU, launching a batch's kernels takes as long as this many objects
_ENCODING, _DECODING = 0.3, 0.4  # in steps
# Mean distances between two backends' patches, in object sizes. The typical error is 0.02.
_FUSED_TOLERANCE, GRAPH_TOLERANCE = 2e-4, 2e-3

log = logging.getLogger(__name__)


class Batch(Protocol):
    """Objects that adapt together. It can give its outputs after any number of steps."""

    @property
    def misfit(self) -> float:
        """How far its surfaces lie from their scans, in object sizes; 0 if that is unknown."""

    @property
    def step_work(self) -> float: ...

    def step(self) -> None: ...

    def rest(self) -> None:
        """Give up memory while it waits, at some cost to the next step."""

    def outputs(self) -> list[Output]: ...


class Backend(Protocol):
    batch_size: int
    concurrent: bool
    """Whether several threads may each run a batch."""
    geometry: DeviceGeometry | None
    """What cleans, samples and postprocesses on its device, if the host does not."""

    @property
    def name(self) -> str: ...

    def work(self, objects: int) -> float:
        """Of a forward pass for so many, with any padding."""

    def start(self, inputs: Sequence[Input]) -> Batch: ...

    def warm_up(self, inputs: Sequence[Input]) -> None: ...

    def shrink(self, failed: int) -> bool:
        """A batch of this size ran out of memory. False if nothing smaller can be tried."""


def choose_backend(network: Network, device: torch.device, guarded: bool, probe: Scan) -> Backend:
    plain = TorchBackend(network, device, guarded)
    if device.type != "cpu" or not isinstance(network, GuidedPointMAC):
        return plain
    try:
        fused = FusedBackend(network, guarded)
        unguarded = TorchBackend(network, device, False), FusedBackend(network, False)
        apart = distance_between(*(run(backend, [(probe, None)], 1) for backend in unguarded))
        if apart < _FUSED_TOLERANCE:
            return fused
        cause = f"their answer lies {apart:.2g} object sizes from torch's"
    except Exception as error:  # a changed network can fail them in any way
        raise_if_interrupted(error)
        cause = one_line(error)
    log.warning("the fused CPU kernels do not match this network (%s), so torch runs it", cause)
    return plain


def run(backend: Backend, inputs: Sequence[Input], steps: int) -> list[Output]:
    batch = backend.start(inputs)
    for _ in range(steps):
        batch.step()
    return batch.outputs()


def distance_between(first: Sequence[Output], second: Sequence[Output]) -> float:
    """The mean over all coefficients, so that normals and uncertainty count too."""
    a, b = (np.array([coefficients for coefficients, _ in outputs]) for outputs in (first, second))
    return float(lengths(a[..., :3] - b[..., :3]).mean() + 0.02 * np.abs(a - b)[..., 3:].mean())


class FusedBackend:
    """One object on one core."""

    name, batch_size, concurrent = "fused kernels", 1, True
    geometry: DeviceGeometry | None = None

    def __init__(self, network: GuidedPointMAC, guarded: bool) -> None:
        self._network, self._guarded = FusedNetwork(network), guarded

    def work(self, objects: int) -> float:
        return objects

    def start(self, inputs: Sequence[Input]) -> Batch:
        ((scan, offsets),) = inputs
        adaptation = FusedAdaptation(self._network, encoder.Scan.of(*scan), offsets)
        return _FusedBatch(adaptation, self._guarded)

    def warm_up(self, inputs: Sequence[Input]) -> None:
        """Choosing it has loaded its kernels."""

    def shrink(self, failed: int) -> bool:
        return False


class _FusedBatch:
    def __init__(self, adaptation: FusedAdaptation, guarded: bool) -> None:
        self._adaptation, self._guarded = adaptation, guarded
        self._stepped = self._resting = False

    @property
    def misfit(self) -> float:
        return self._adaptation.misfit

    @property
    def step_work(self) -> float:
        """The first step also encodes the noisy scan."""
        return 1 + _ENCODING * (not self._stepped) + _DECODING * self._resting

    def step(self) -> None:
        self._adaptation.step()
        self._stepped, self._resting = True, False

    def rest(self) -> None:
        self._adaptation.rest()
        self._resting = True

    def outputs(self) -> list[Output]:
        return [self._adaptation.answer(self._guarded)]


class TorchBackend:
    """Batches on any device: on CUDA from recorded graphs once warm, and otherwise eagerly."""

    concurrent = False
    geometry: DeviceGeometry | None = None

    def __init__(self, network: Network, device: torch.device, guarded: bool) -> None:
        self.network, self.device, self._guarded = network.to(device), device, guarded
        self.batch_size = _GRAPH_SIZES[-1]
        self.recordings: dict[int, Recording] = {}
        """By batch size. A batch takes its recording out for as long as it runs."""
        self._recorded_sizes: list[int] = []

    @property
    def name(self) -> str:
        return "CUDA graphs" if self._recorded_sizes else "torch"

    def work(self, objects: int) -> float:
        full, rest = divmod(objects, self.batch_size)
        padded = min((size for size in self._recorded_sizes if 0 < rest <= size), default=rest)
        overhead = _LAUNCHES if self.device.type == "cuda" else 1
        return full * self.batch_size + padded + overhead * math.ceil(objects / self.batch_size)

    def start(self, inputs: Sequence[Input]) -> Batch:
        with self.running():
            rows = self._uploaded(inputs)
            if sizes := [size for size in self.recordings if size >= len(rows)]:
                recording = self.recordings.pop(min(sizes))
                recording.path.rows[: len(rows)].copy_(rows)  # the rest do not affect these
            else:
                recording = Recording(
                    path := HotPath(self.network, rows, self._guarded), path.stages
                )
            recording.stages.encode()
        return _TorchBatch(self, recording, len(rows), borrowed=bool(sizes))

    def warm_up(self, inputs: Sequence[Input]) -> None:
        """Record graphs, in the lowest precision that gives eager execution's answers."""
        if self.device.type != "cuda" or self._recorded_sizes:
            return
        for precision, instead in (("high", "trying float32"), ("highest", "running eagerly")):
            try:
                problem = self._record(inputs, precision)
            except RuntimeError as error:
                problem = one_line(error)
            if not problem:
                return
            self.recordings, self._recorded_sizes = {}, []
            log.warning("CUDA graphs of %s precision failed (%s); %s", precision, problem, instead)

    def record_geometry(
        self, limits: Limits, clusters: Sequence[Cluster], inputs: Sequence[Input]
    ) -> None:
        """Take over from the host for these limits. `inputs` are the clusters' scans.

        Only graphs will do: launching so many kernels one by one would cost the host more.
        """
        if self.device.type != "cuda" or (self.geometry and self.geometry.serves(limits)):
            return
        self.geometry = None
        if not DeviceGeometry.suits(limits):
            return
        try:
            coefficients = [output[0] for output in run(self, inputs, 0)]
            with self.running():
                geometry = self.new_geometry(limits)
                if geometry.record(self._sizes, list(zip(clusters, coefficients, strict=True))):
                    self.geometry = geometry
            torch.cuda.empty_cache()  # of the eager runs
            problem = "their answers differ from eager execution's"
        except RuntimeError as error:
            self.geometry, problem = None, one_line(error)
        if not self.geometry:
            log.warning("CUDA graphs for the geometry failed (%s); it stays on the CPU", problem)

    def new_geometry(self, limits: Limits) -> DeviceGeometry:
        return DeviceGeometry(self.device, self.batch_size, limits, self.network.config)

    def shrink(self, failed: int) -> bool:
        if failed == 1 and not self._recorded_sizes and not self.geometry:
            return False
        self.geometry = None  # the host can do without its memory
        self._recorded_sizes = [size for size in self._recorded_sizes if size <= failed // 2]
        self.recordings = {s: r for s, r in self.recordings.items() if s in self._recorded_sizes}
        self.batch_size = max(self._recorded_sizes, default=max(failed // 2, 1))
        torch.cuda.empty_cache()
        log.warning("%s ran out of memory; batches now hold %d", self.device, self.batch_size)
        return True

    def take_back(self, recording: Recording) -> None:
        if (size := len(recording.path.rows)) in self._recorded_sizes:
            self.recordings[size] = recording

    @contextmanager
    def running(self) -> Iterator[None]:
        """It waits for the device at the end, so that the scheduler's clock is true."""
        cuda = self.device.type == "cuda"
        with torch.cuda.device(self.device) if cuda else nullcontext(), torch.no_grad():
            yield
            if cuda:
                torch.cuda.current_stream().synchronize()

    @property
    def _sizes(self) -> list[int]:
        return [size for size in _GRAPH_SIZES if size <= self.batch_size]

    def _uploaded(self, inputs: Sequence[Input]) -> torch.Tensor:
        fresh = np.zeros(self.network.offset_count)
        rows = [pack(scan, fresh if offsets is None else offsets) for scan, offsets in inputs]
        return torch.from_numpy(np.stack(rows)).to(self.device)

    def _record(self, inputs: Sequence[Input], precision: str) -> str:
        """What is wrong with the graphs, if anything."""
        trials = [[inputs[n % len(inputs)] for n in range(size)] for size in self._sizes]
        expected = [run(self, trial, 3) for trial in trials]
        for trial, outputs in zip(trials, expected, strict=True):
            # They are recorded on other inputs than they are tried on, which shows a frozen value.
            with self.running():
                path = HotPath(self.network, self._uploaded(trial) / 2, self._guarded)
                self.recordings[len(trial)] = record(path, precision)
            self._recorded_sizes.append(len(trial))
            if not (apart := distance_between(run(self, trial, 3), outputs)) < GRAPH_TOLERANCE:
                return f"their answers lie {apart:.2g} object sizes from eager execution's"
        return ""


class _TorchBatch:
    misfit = 0.0  # asking for it would wait for the device

    def __init__(
        self, backend: TorchBackend, recording: Recording, count: int, borrowed: bool
    ) -> None:
        self._backend, self._recording = backend, recording
        self._count, self._borrowed, self._stepped = count, borrowed, False

    @property
    def step_work(self) -> float:
        return self._backend.work(self._count) * (1 + _ENCODING * (not self._stepped))

    def step(self) -> None:
        stages = self._recording.stages
        with self._backend.running():
            (stages.later_step if self._stepped else stages.first_step)()
        self._stepped = True

    def rest(self) -> None:
        """It keeps nothing between steps that it could do without."""

    def outputs(self) -> list[Output]:
        with self._backend.running():
            self._recording.stages.answer()
            answers = self._recording.path.answers[: self._count].cpu().numpy()
        outputs = list(zip(*unpack(answers, self._backend.network.offset_count), strict=True))
        if self._borrowed:
            self._backend.take_back(self._recording)
        return outputs
