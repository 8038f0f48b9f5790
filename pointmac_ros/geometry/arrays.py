"""Array types and layouts, and the simplest operations on vectors."""

from typing import Any

import numpy as np
import numpy.typing as npt
import torch

Floats = npt.NDArray["np.floating[Any]"]
Ints = npt.NDArray["np.integer[Any]"]
Mask = npt.NDArray[np.bool_]


def packed(array: npt.ArrayLike, kind: type = np.float64) -> npt.NDArray[Any]:
    """In the one layout that kernels are compiled for. Another would compile in mid-frame."""
    array = np.asarray(array, kind, order="C")
    return array if array.flags.behaved else array.copy()


def as_columns(points: torch.Tensor | Floats) -> Floats:
    """(..., N, 3) points as (..., 3, N) float32, in which loops over points vectorise."""
    array = points.detach().float().numpy() if isinstance(points, torch.Tensor) else points
    return packed(array.swapaxes(-1, -2), np.float32)


def cross(a: Floats, b: Floats) -> Floats:
    """Of two vectors (3,); twenty times quicker than `np.cross`."""
    (ax, ay, az), (bx, by, bz) = a.tolist(), b.tolist()
    return np.array([ay * bz - az * by, az * bx - ax * bz, ax * by - ay * bx])


def dots(a: Floats, b: Floats) -> Floats:
    """Along the last axis, and without the threads that BLAS would start."""
    return np.einsum("...i,...i->...", a, b)


def lengths(vectors: Floats) -> Floats:
    """Euclidean length along the last axis; several times quicker than `np.linalg.norm`."""
    return np.sqrt(dots(vectors, vectors))


def unit(vectors: Floats) -> Floats:
    """Vectors scaled to length one; zero vectors stay zero."""
    return vectors / np.maximum(lengths(vectors), 1e-30)[..., None]
