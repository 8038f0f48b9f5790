"""Choosing where the network runs."""

import re

import torch

from pointmac_ros.errors import InputError


def choose_device(name: str) -> torch.device:
    """`auto` takes CUDA if there is any. CUDA that is asked for by name must be there."""
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    if not re.fullmatch(r"cpu|cuda(:(0|[1-9]\d?))?", name):
        raise InputError(f"device must be auto, cpu, cuda or cuda:N, not {name!r}")
    device = torch.device(name)
    if device.type == "cuda" and (device.index or 0) >= (count := torch.cuda.device_count()):
        cause = f"sees {count} CUDA devices" if torch.version.cuda else "was built without CUDA"
        raise InputError(f"device {name!r} was asked for, but torch {torch.__version__} {cause}")
    return device
