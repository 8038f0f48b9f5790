"""What a figure was measured on."""

import os
import platform
import re
from pathlib import Path

import numba
import numpy as np
import torch

import pointmac_ros


def describe(device: torch.device) -> dict[str, str]:
    names = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    cores = len(os.sched_getaffinity(0))
    gpu = f": {torch.cuda.get_device_name(device)}" if device.type == "cuda" else ""
    return {
        "device": f"{device}{gpu}",
        "processor": f"{(names or [platform.machine()])[0]}, {cores} cores",
        "threads": str(torch.get_num_threads()),
        "pointmac_ros": pointmac_ros.__version__,
        "Python": platform.python_version(),
        **{library.__name__: str(library.__version__) for library in (torch, np, numba)},
    }
