"""A batch's way through the network, as stages that CUDA graphs can record.

A network this small spends its time launching kernels. The stages read one tensor and write
another. None asks the device for a value, copies from the host or has a data-dependent shape.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import numpy.typing as npt
import torch

from pointmac_ros.geometry.arrays import Floats
from pointmac_ros.model.adaptation import Adaptation, NoAdaptation, begin
from pointmac_ros.model.batch import Scans
from pointmac_ros.model.decoder import CHANNELS, TERMS
from pointmac_ros.model.network import Network

# By default, another thread's CUDA call would break a capture. Torch 2.0 has no such option.
_THREAD_LOCAL: dict[str, Any] = (
    {"capture_error_mode": "thread_local"} if torch.__version__ >= "2.1" else {}
)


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
        shapes = Scans.shapes(self._network.config.points)
        sizes = [*map(math.prod, shapes), self._network.offset_count]
        *parts, self._offsets = self.rows.split(sizes, dim=1)
        scans = Scans(*(part.unflatten(1, s) for part, s in zip(parts, shapes, strict=True)))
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


class Recording(NamedTuple):
    """Replaying `stages` reads `path.rows` and writes `path.answers`."""

    path: HotPath
    stages: Stages


def record(path: HotPath, precision: str) -> Recording:
    """`precision` is torch's for float32 products: `highest`, or `high` for TF32."""
    # They can share a pool, because they replay in the order of their recording.
    return Recording(path, Stages(*_captured(path.stages, precision)))


class Buffers:
    """A batch's float32 inputs, on the host and at a fixed place on the device."""

    def __init__(self, device: torch.device, size: int, shapes: Sequence[tuple[int, ...]]) -> None:
        pinned = device.type == "cuda"
        self._host = [torch.zeros(size, *shape, pin_memory=pinned) for shape in shapes]
        self._arrays = [tensor.numpy() for tensor in self._host]
        self.tensors = [tensor.to(device) for tensor in self._host]

    def write(self, slot: int, parts: Sequence[Floats]) -> None:
        """One object's. Beyond a part's length, earlier values stay."""
        for array, part in zip(self._arrays, parts, strict=True):
            array[slot, : len(part)] = part

    def upload(self, count: int) -> None:
        for tensor, host in zip(self.tensors, self._host, strict=True):
            tensor[:count].copy_(host[:count], non_blocking=True)


class BatchedFunction:
    """A function of buffers that treats each object by itself, under the same rules as a stage."""

    def __init__(self, function: Callable[..., Sequence[torch.Tensor]], inputs: Buffers) -> None:
        self._function, self._inputs = function, inputs
        self._outputs: dict[int, Sequence[torch.Tensor]] = {}
        self.replays: dict[int, Callable[[], None]] = {}
        """By batch size. Without one that is large enough, it runs eagerly."""

    def __call__(self, count: int) -> list[npt.NDArray[Any]]:
        """The outputs for the first so many objects."""
        self._inputs.upload(count)
        size = min((size for size in self.replays if size >= count), default=count)
        self.replays.get(size, partial(self.run, size))()
        return [output[:count].to("cpu", copy=True).numpy() for output in self._outputs[size]]

    def run(self, size: int) -> None:
        self._outputs[size] = self._eagerly(size)

    def agrees(self) -> bool:
        """Whether every graph gives eager execution's outputs for what the buffers hold."""
        return all(
            np.allclose(found, expected.cpu().numpy(), rtol=0, atol=1e-4)
            for size in self.replays
            for found, expected in zip(self(size), self._eagerly(size), strict=True)
        )

    def _eagerly(self, size: int) -> Sequence[torch.Tensor]:
        with matmul_precision("highest"):
            return self._function(*(tensor[:size] for tensor in self._inputs.tensors))


def record_functions(functions: Sequence[BatchedFunction], sizes: Sequence[int]) -> None:
    """In float32. All share a pool, because each one's outputs are fetched before another runs."""
    pairs = [(function, size) for size in sorted(sizes, reverse=True) for function in functions]
    replays = _captured([partial(function.run, size) for function, size in pairs], "highest")
    for (function, size), replay in zip(pairs, replays, strict=True):
        function.replays[size] = replay


def _captured(stages: Sequence[Callable[[], None]], precision: str) -> list[Callable[[], None]]:
    stream, pool = torch.cuda.Stream(), torch.cuda.graph_pool_handle()
    stream.wait_stream(torch.cuda.current_stream())
    graphs = [torch.cuda.CUDAGraph() for _ in stages]
    # A capture that fails does not leave its stream, so the outer context must.
    with matmul_precision(precision), torch.cuda.stream(stream):
        for stage in (*stages, *stages):  # cuBLAS and autograd set themselves up on first use
            stage()
        for graph, stage in zip(graphs, stages, strict=True):
            with torch.cuda.graph(graph, pool=pool, stream=stream, **_THREAD_LOCAL):
                stage()
    torch.cuda.current_stream().wait_stream(stream)
    return [graph.replay for graph in graphs]


@contextmanager
def matmul_precision(precision: str) -> Iterator[None]:
    before = torch.get_float32_matmul_precision()
    torch.set_float32_matmul_precision(precision)
    try:
        yield
    finally:
        torch.set_float32_matmul_precision(before)
