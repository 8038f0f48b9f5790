"""Compiling our CPU kernels: on first use, and from a cache on disk ever after."""

import sys
import zlib
from collections.abc import Callable
from functools import cache, partial
from numbers import Real
from typing import Any, TypeVar, cast

import numba
import numpy as np

Function = TypeVar("Function", bound=Callable[..., Any])
# Kernels give each other constants as NumPy scalars: Numba would compile anew for every literal.
Flag = bool | np.bool_
Whole = int | np.int64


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
