"""The matrix work in an object, and the most of it that this machine was seen to do."""

from functools import partial
from typing import Any

import numpy as np
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from pointmac_ros.bench.scenes import scene
from pointmac_ros.bench.timing import timed
from pointmac_ros.completion.preprocess import normalise, sample_evenly
from pointmac_ros.completion.thread_pool import map_in_parallel, thread_count
from pointmac_ros.model.adaptation import begin
from pointmac_ros.model.checkpoint import SHIPPED, load_checkpoint
from pointmac_ros.model.fused.matrices import matrix, times

_TRIES, _PRODUCTS = 7, 100


def multiply_adds(steps: int) -> float:
    """In one object's matrix products, on the torch path."""
    network = load_checkpoint(SHIPPED)
    scans, _ = normalise([sample_evenly(scene(1)[0], network.config.points)])
    with torch.no_grad(), _Counting() as counting:
        adaptation = begin(network, scans)
        for _ in range(steps):
            adaptation.step()
        adaptation.answer(guarded=False)  # the guard reuses the first step's decoding
    return counting.total


class _Counting(TorchDispatchMode):
    """Torch's own counter cannot follow `autograd.grad`."""

    total = 0

    def __torch_dispatch__(self, call: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if call.overloadpacket.__name__ in ("mm", "addmm", "bmm", "baddbmm"):
            self.total += args[-2].numel() * args[-1].shape[-1]
        return call(*args, **(kwargs or {}))


def peak_rate(device: torch.device) -> float:
    """Multiply-adds a second: torch's on large matrices or, if that is more, our own kernel's."""
    side = 8192 if device.type == "cuda" else 1536
    square = torch.ones(side, side, device=device)
    rate = side**3 / min(timed(lambda: (square @ square)[0, 0].item()) for _ in range(_TRIES))
    return rate if device.type == "cuda" else max(rate, _own_rate())


def _own_rate() -> float:
    a, b = matrix(512, 256), matrix(256, 128)
    a[:] = b[:] = np.float32(1)

    def multiply(_: int) -> None:
        for _ in range(_PRODUCTS):
            times(a, b)

    seconds = min(
        timed(partial(map_in_parallel, multiply, range(thread_count()))) for _ in range(_TRIES)
    )
    return thread_count() * _PRODUCTS * a.size * b.shape[1] / seconds
