"""Compiling our CPU kernels: on first use, and from a cache on disk ever after."""

import math
import sys
import time
import zlib
from collections.abc import Callable
from functools import cache, partial
from numbers import Real
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core import event

Function = TypeVar("Function", bound=Callable[..., Any])
# Kernels give each other constants as NumPy scalars: Numba would compile anew for every literal.
Flag = bool | np.bool_
Whole = int | np.int64


class _Progress(event.Listener):
    """Compiling takes a minute or two in all, which must not look like a hang."""

    def __init__(self) -> None:
        self._count, self._said_at = 0, -math.inf

    def on_start(self, started: Any) -> None:
        if started.data["dispatcher"].py_func.__module__.startswith("pointmac_ros."):
            self._count += 1
            if time.monotonic() - self._said_at > 10:
                self._said_at = time.monotonic()
                note = f"compiling CPU kernels, once for this install (at number {self._count})"
                print(f"pointmac: {note}", file=sys.__stderr__, flush=True)

    def on_end(self, ended: Any) -> None:
        pass


event.register("numba:compile", _Progress())


def kernel(function: Function) -> Function:
    """Kernels release the GIL, so several run at once and ROS keeps spinning."""
    return _compiled(function, fastmath=False)


def loose_kernel(function: Function) -> Function:
    """A kernel whose sums may be reordered, so that they vectorise. NaN and Inf stay themselves."""
    return _compiled(function, fastmath={"arcp", "contract", "nsz", "reassoc"})


def finite_kernel(function: Function) -> Function:
    """A kernel that is never given NaN or Inf, so that its minima and maxima vectorise too."""
    return _compiled(function, fastmath=True)


def _compiled(function: Function, fastmath: bool | set[str]) -> Function:
    # Numba's cache misses a change to a callee in another file, but goes by the kernel's name.
    function.__qualname__ += f"_{_fingerprint(function.__module__):x}"
    jit = partial(
        numba.njit, nogil=True, error_model="numpy", fastmath=fastmath, no_cfunc_wrapper=True
    )
    try:
        return cast(Function, jit(cache=True)(function))
    except RuntimeError:  # nowhere to write a cache, as in a read-only container
        return cast(Function, jit(cache=False)(function))


@cache
def _fingerprint(name: str) -> int:
    """Of a module's source, the numbers it has imported, and the modules whose kernels it has."""
    module: Any = sys.modules[name]
    kernels = (v for v in vars(module).values() if type(v).__module__.startswith("numba."))
    others = {kernel.__module__ for kernel in kernels} - {name}
    numbers = [value for value in vars(module).values() if isinstance(value, Real)]
    source = module.__loader__.get_data(module.__file__)
    return zlib.crc32(source + bytes(str([*numbers, *sorted(map(_fingerprint, others))]), "ascii"))
