"""What the completer is asked: one object's measured points, and what else the robot knows."""

from dataclasses import dataclass

import numpy as np
import numpy.typing as npt

from pointmac_ros.errors import InputError, one_line
from pointmac_ros.geometry.arrays import Floats, lengths

FARTHEST = 1e9
"""Coordinates beyond this many metres are no measurement, and are ignored like Inf."""


@dataclass(frozen=True)
class AdaptationState:
    """Where one object's adaptation stands. Opaque: hand it back with the object's next view."""

    offsets: Floats
    network_id: str


class Cluster:
    """One object's measured points, in metres, in any frame. Hints are in the same frame.

    Args:
        points: (N, 3). Rows with NaN or Inf are ignored.
        sensor_origin: Where the sensor was: (3,), or (N, 3) for views gathered from several poses.
        up: (3,), against gravity. Without it, the support plane's normal serves.
        support_plane: (4,); the height above it is `p @ plane[:3] + plane[3]`.
        state: The `state` of an earlier result for the same object; adaptation goes on from there.
        priority: Higher is served first when time is short. None counts as 0, and among equals
            the nearest goes first.

    Raises:
        InputError: An argument has the wrong shape, or a hint is not finite or has no direction.
    """

    def __init__(
        self,
        points: npt.ArrayLike,
        sensor_origin: npt.ArrayLike | None = None,
        up: npt.ArrayLike | None = None,
        support_plane: npt.ArrayLike | None = None,
        state: AdaptationState | None = None,
        priority: float | None = None,
    ) -> None:
        self.points = _numbers("points", points)
        if self.points.shape == (0,):
            self.points = self.points.reshape(0, 3)
        if self.points.ndim != 2 or self.points.shape[1] != 3:
            raise InputError(f"points must have shape (N, 3), not {self.points.shape}")
        self.sensor_origin = None if sensor_origin is None else self._origins(sensor_origin)
        self.up = None if up is None else _direction("up", up, 3)
        self.support_plane = (
            None if support_plane is None else _direction("support_plane", support_plane, 4)
        )
        if not isinstance(state, AdaptationState | None):
            raise InputError(f"state must be an earlier result's, not a {type(state).__name__}")
        self.state = state
        self.priority = None if priority is None else float(_hint("priority", priority, ()))

    def __repr__(self) -> str:
        hints = [name for name, value in vars(self).items() if value is not None][1:]
        return f"Cluster({', '.join([f'{len(self.points)} points', *hints])})"

    def _origins(self, value: npt.ArrayLike) -> Floats:
        origins = _numbers("sensor_origin", value)
        if origins.shape == self.points.shape:
            return origins  # a row that is not finite goes the way of a point that is not
        return _hint("sensor_origin", origins, (3,), alternative=f" or {self.points.shape}")


def _numbers(name: str, value: npt.ArrayLike) -> Floats:
    try:
        with np.errstate(invalid="ignore"):  # drivers send signalling NaNs
            return np.asarray(value, np.float64)
    except (TypeError, ValueError, RuntimeError) as error:
        raise InputError(f"{name} must be numbers: {one_line(error)}") from error


def _hint(name: str, value: npt.ArrayLike, shape: tuple[int, ...], alternative: str = "") -> Floats:
    hint = _numbers(name, value)
    if hint.shape != shape:
        raise InputError(f"{name} must have shape {shape}{alternative}, not {hint.shape}")
    if not (np.abs(hint) < FARTHEST).all():
        raise InputError(f"{name} must be finite and under {FARTHEST:g}, not {hint.tolist()}")
    return hint


def _direction(name: str, value: npt.ArrayLike, count: int) -> Floats:
    """A hint scaled so that its first three numbers are a unit vector."""
    hint = _hint(name, value, (count,))
    length = lengths(hint[:3])
    if length < 1e-9:
        raise InputError(f"{name} has no direction: {hint.tolist()}")
    return hint / length
