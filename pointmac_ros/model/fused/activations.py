"""Nonlinearities, on an exponential that vectorises."""

from collections.abc import Callable

import numpy as np

from pointmac_ros.geometry.arrays import Floats, Ints
from pointmac_ros.geometry.compiling import Whole, loose_kernel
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
def silu(x: Floats) -> Floats:
    out = matrix(len(x), x.shape[1])
    xs, outs = x.ravel(), out.ravel()
    for i in range(len(xs)):
        outs[i] = xs[i] / (_ONE + exp(-xs[i]))
    return out


@loose_kernel
def silu_back(x: Floats, gradient: Floats) -> Floats:
    out = matrix(len(x), x.shape[1])
    xs, gradients, outs = x.ravel(), gradient.ravel(), out.ravel()
    for i in range(len(xs)):
        opening = _ONE / (_ONE + exp(-xs[i]))
        outs[i] = gradients[i] * opening * (_ONE + xs[i] * (_ONE - opening))
    return out


@loose_kernel
def relu(x: Floats) -> Floats:
    out = matrix(len(x), x.shape[1])
    xs, outs = x.ravel(), out.ravel()
    for i in range(len(xs)):
        outs[i] = np.float32(0) if xs[i] < 0 else xs[i]
    return out


@loose_kernel
def relu_back(x: Floats, gradient: Floats) -> Floats:
    out = matrix(len(x), x.shape[1])
    xs, gradients, outs = x.ravel(), gradient.ravel(), out.ravel()
    for i in range(len(xs)):
        outs[i] = gradients[i] * np.float32(xs[i] > 0)
    return out


@loose_kernel
def largest(x: Floats) -> tuple[Floats, Ints]:
    """Of each row, as a column, and where it is."""
    peaks, places = matrix(len(x), np.int64(1)), np.zeros(len(x), np.int64)
    for row in range(len(x)):
        peak, place = x[row, 0], 0
        for column in range(1, x.shape[1]):
            if x[row, column] > peak:
                peak, place = x[row, column], column
        peaks[row, 0], places[row] = peak, place
    return peaks, places


@loose_kernel
def largest_back(column: Floats, places: Ints, width: Whole) -> Floats:
    out = np.zeros((len(column), width), np.float32)
    for row in range(len(column)):
        out[row, places[row]] = column[row, 0]
    return out
