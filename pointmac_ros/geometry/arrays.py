"""Array types, and the decorator that compiles our CPU kernels."""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar, cast

import numba
import numpy as np
import numpy.typing as npt
import torch

Floats = npt.NDArray["np.floating[Any]"]
Ints = npt.NDArray["np.integer[Any]"]
Mask = npt.NDArray[np.bool_]

Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(function: Function) -> Function:
    """Compile on first use and cache on disk. Kernels release the GIL, so ROS keeps spinning."""
    jit = partial(numba.njit, nogil=True, error_model="numpy")
    try:
        return cast(Function, jit(cache=True)(function))
    except RuntimeError:  # nowhere to write a cache, as in a read-only container
        return cast(Function, jit(cache=False)(function))


def as_columns(points: torch.Tensor) -> Floats:
    """(B, N, 3) points as (B, 3, N) float32, the layout in which loops over points vectorise."""
    return np.ascontiguousarray(points.detach().float().numpy().swapaxes(1, 2))


def lengths(vectors: Floats) -> Floats:
    """Euclidean length along the last axis; several times quicker than `np.linalg.norm`."""
    return np.sqrt(np.einsum("...i,...i->...", vectors, vectors))


def span(points: Floats) -> float:
    """The RMS distance of points (N, 3) from their mean."""
    return float(lengths(points.std(0)))


def unit(vectors: Floats) -> Floats:
    """Vectors scaled to length one; zero vectors stay zero."""
    return vectors / np.maximum(lengths(vectors), 1e-30)[..., None]
