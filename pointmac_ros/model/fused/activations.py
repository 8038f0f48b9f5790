"""Nonlinearities, on an exponential that vectorises."""

from collections.abc import Callable

import numpy as np

from pointmac_ros.geometry.arrays import Floats, Ints
from pointmac_ros.geometry.compiling import loose_kernel
from pointmac_ros.model.fused.matrices import matrix

Back = Callable[[Floats], Floats]
"""From the gradient of a layer's output to that of its input."""

_ONE = np.float32(1)
_WIDEST = np.float32(40)  # beyond it, products would soon be denormal, and a hundred times slower
_LOG2_E = np.float32(np.log2(np.e))
# Of 2^f for |f| ≤ 1/2, highest power first. It errs by no more than float32 does.
_POLYNOMIAL = tuple(
    np.polyfit(_f := np.cos(np.linspace(0, np.pi, 99)) / 2, 2**_f, 5).astype(np.float32)
)


@loose_kernel
def exp(x: np.float32) -> np.float32:
    x = -_WIDEST if x < -_WIDEST else x
    power = (_WIDEST if x > _WIDEST else x) * _LOG2_E
    whole = np.rint(power)
    f, (a, b, c, d, e, g) = power - whole, _POLYNOMIAL
    scale = np.int32((np.int32(whole) + np.int32(127)) << np.int32(23)).view(np.float32)
    return (((((a * f + b) * f + c) * f + d) * f + e) * f + g) * scale


def silu(x: Floats) -> tuple[Floats, Back]:
    return _silu(x), lambda gradient: _silu_back(x, gradient)


def relu(x: Floats) -> tuple[Floats, Back]:
    return np.maximum(x, 0), lambda gradient: _relu_back(x, gradient)


def largest(x: Floats) -> tuple[Floats, Back]:
    """Of each row, as a column."""
    peaks, places = _peaks(x)
    return peaks, lambda gradient: _spread(gradient, places, x.shape[1])


@loose_kernel
def gated(x: Floats) -> Floats:
    """SwiGLU: the upper half of the rows gates the lower."""
    out = matrix(len(x) // 2, x.shape[1])
    gates, signals, outs = x[: len(out)].ravel(), x[len(out) :].ravel(), out.ravel()
    for i in range(len(outs)):
        outs[i] = gates[i] * signals[i] / (_ONE + exp(-gates[i]))
    return out


@loose_kernel
def gated_back(x: Floats, gradient: Floats) -> Floats:
    out, half, gradients = matrix(len(x), x.shape[1]), len(gradient), gradient.ravel()
    gates, signals = x[:half].ravel(), x[half:].ravel()
    of_gates, of_signals = out[:half].ravel(), out[half:].ravel()
    for i in range(len(gates)):
        opening = _ONE / (_ONE + exp(-gates[i]))
        passed = gradients[i] * opening
        of_gates[i] = passed * signals[i] * (_ONE + gates[i] * (_ONE - opening))
        of_signals[i] = passed * gates[i]
    return out


@loose_kernel
def _silu(x: Floats) -> Floats:
    out = matrix(len(x), x.shape[1])
    xs, outs = x.ravel(), out.ravel()
    for i in range(len(xs)):
        outs[i] = xs[i] / (_ONE + exp(-xs[i]))
    return out


@loose_kernel
def _silu_back(x: Floats, gradient: Floats) -> Floats:
    out = matrix(len(x), x.shape[1])
    xs, gradients, outs = x.ravel(), gradient.ravel(), out.ravel()
    for i in range(len(xs)):
        opening = _ONE / (_ONE + exp(-xs[i]))
        outs[i] = gradients[i] * opening * (_ONE + xs[i] * (_ONE - opening))
    return out


@loose_kernel
def _relu_back(x: Floats, gradient: Floats) -> Floats:
    out = matrix(len(x), x.shape[1])
    xs, gradients, outs = x.ravel(), gradient.ravel(), out.ravel()
    for i in range(len(xs)):
        outs[i] = gradients[i] * np.float32(xs[i] > 0)
    return out


@loose_kernel
def _peaks(x: Floats) -> tuple[Floats, Ints]:
    peaks, places = matrix(len(x), np.int64(1)), np.zeros(len(x), np.int64)
    for row in range(len(x)):
        peak, place = x[row, 0], 0
        for column in range(1, x.shape[1]):
            if x[row, column] > peak:
                peak, place = x[row, column], column
        peaks[row, 0], places[row] = peak, place
    return peaks, places


@loose_kernel
def _spread(column: Floats, places: Ints, width: int) -> Floats:
    out = np.zeros((len(column), width), np.float32)
    for row in range(len(column)):
        out[row, places[row]] = column[row, 0]
    return out
