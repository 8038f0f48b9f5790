"""Completers whose geometry runs in torch: from graphs on CUDA, and eagerly on a CPU."""

from functools import cache

import pytest
import torch
from conftest import NO_GPU
from torch.utils._python_dispatch import TorchDispatchMode

from pointmac_ros import Completer
from pointmac_ros.completion.backends import TorchBackend

PATHS = ["host", "cpu", pytest.param("cuda", marks=NO_GPU)]


class Watching(TorchDispatchMode):
    def __init__(self, intercept):
        super().__init__()
        self.intercept = intercept

    def __torch_dispatch__(self, call, types, args=(), kwargs=None):
        return call(*self.intercept(call.overloadpacket.__name__, args), **(kwargs or {}))


def with_device_geometry(completer):
    if completer.device.type == "cuda":
        completer.warm_up()
        completer.backend.recordings.clear()  # the network runs in float32, as on a CPU
    else:
        completer.backend = TorchBackend(completer.network, torch.device("cpu"), True)
        completer.backend.geometry = completer.backend.new_geometry(completer.limits)
    assert completer.backend.geometry.serves(completer.limits)
    return completer


@cache
def completer_on(path):
    if path == "host":
        return Completer.load(device="cpu")
    return with_device_geometry(Completer.load(device=path))
