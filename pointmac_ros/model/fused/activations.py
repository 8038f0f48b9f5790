"""Nonlinearities, on an exponential that vectorises."""

from collections.abc import Callable

import numpy as np

from pointmac_ros.geometry.arrays import Floats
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
    signal = np.ones_like(x)
    return _gate(x, signal), lambda gradient: _gate_back(x, signal, gradient)[: len(x)]


@loose_kernel
def gated(x: Floats) -> Floats:
    """SwiGLU: the upper half of the rows gates the lower."""
    return _gate(x[: len(x) // 2], x[len(x) // 2 :])


@loose_kernel
def gated_back(x: Floats, gradient: Floats) -> Floats:
    return _gate_back(x[: len(x) // 2], x[len(x) // 2 :], gradient)


def relu(x: Floats) -> tuple[Floats, Back]:
    return np.maximum(x, 0), lambda gradient: gradient * (x > 0)


def largest(x: Floats) -> tuple[Floats, Back]:
    """Of each row, as a column."""
    places = np.arange(len(x)), x.argmax(1)

    def back(gradient: Floats) -> Floats:
        spread = np.zeros(x.shape, np.float32)
        spread[places] = gradient[:, 0]
        return spread

    return x[places].reshape(-1, 1), back


@loose_kernel
def _gate(gate: Floats, signal: Floats) -> Floats:
    out = matrix(len(gate), gate.shape[1])
    gates, signals, outs = gate.ravel(), signal.ravel(), out.ravel()
    for i in range(len(outs)):
        outs[i] = gates[i] * signals[i] / (_ONE + exp(-gates[i]))
    return out


@loose_kernel
def _gate_back(gate: Floats, signal: Floats, gradient: Floats) -> Floats:
    """The gate's gradient, above the signal's."""
    out = matrix(2 * len(gate), gate.shape[1])
    gates, signals, gradients = gate.ravel(), signal.ravel(), gradient.ravel()
    of_gates, of_signals = out[: len(gate)].ravel(), out[len(gate) :].ravel()
    for i in range(len(gates)):
        opening = _ONE / (_ONE + exp(-gates[i]))
        passed = gradients[i] * opening
        of_gates[i] = passed * signals[i] * (_ONE + gates[i] * (_ONE - opening))
        of_signals[i] = passed * gates[i]
    return out
