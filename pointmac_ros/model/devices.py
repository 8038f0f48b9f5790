"""Choosing where the network runs."""

import re

import torch

from pointmac_ros.errors import InputError, one_line

_OUT_OF_MEMORY = re.compile(r"out of memory|ALLOC_FAILED|NVML_SUCCESS == r|NvMapMem", re.IGNORECASE)


def is_out_of_memory(error: BaseException) -> bool:
    """A Jetson's allocator fails with a plain `RuntimeError`, as do cuBLAS and the driver."""
    return isinstance(error, RuntimeError) and bool(_OUT_OF_MEMORY.search(str(error)))


def choose_device(name: str) -> torch.device:
    """`auto` takes CUDA if there is any. CUDA that is asked for by name must be there."""
    if torch.__version__ < "2.0":  # torch's version compares as a version, not as text
        raise InputError(f"pointmac_ros needs torch 2.0 or later, and this is {torch.__version__}")
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    if not re.fullmatch(r"cpu|cuda(:(0|[1-9]\d?))?", name):
        raise InputError(f"device must be auto, cpu, cuda or cuda:N, not {name!r}")
    device = torch.device(name)
    if device.type == "cpu":
        return device
    count = torch.cuda.device_count() if torch.cuda.is_available() else 0
    if (device.index or 0) >= count:
        cause = f"can use {count} CUDA devices" if torch.version.cuda else "was built without CUDA"
        raise InputError(f"device {name!r} was asked for, but torch {torch.__version__} {cause}")
    try:
        torch.ones(1, device=device).sum().item()
    except RuntimeError as error:  # as with a GPU that this build of torch has no kernels for
        raise InputError(f"{device} does not work ({one_line(error)}); choose the cpu") from error
    return device
