"""What the completer is asked: one object's measured points, and what else the robot knows."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import numpy.typing as npt

from pointmac_ros.errors import InputError, one_line
from pointmac_ros.geometry.arrays import Floats, Ints, Mask, lengths
from pointmac_ros.geometry.clouds import moments, within_reach
from pointmac_ros.geometry.free_space import FreeSpaceMap
from pointmac_ros.geometry.object_frame import ObjectFrame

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

    free_space: FreeSpaceMap | None = None
    """The frame that it was cut from. A `Pipeline` sets this."""

    reference: Floats | None = None
    """(M, 7): the surface of a similar object, laid onto this one, for the steps to draw on. Each
    row is a position, a normal and an uncertainty, in farthest-point order. A `Pipeline` sets
    this too."""

    steps_taken = 0
    """Those that led to `state` and count as this call's, since a budget had cut them short."""

    def __init__(
        self,
        points: npt.ArrayLike,
        sensor_origin: npt.ArrayLike | None = None,
        up: npt.ArrayLike | None = None,
        support_plane: npt.ArrayLike | None = None,
        state: AdaptationState | None = None,
        priority: float | None = None,
    ) -> None:
        self.points = checked_numbers("points", points)
        if self.points.shape == (0,):
            self.points = self.points.reshape(0, 3)
        if self.points.ndim != 2 or self.points.shape[1] != 3:
            raise InputError(f"points must have shape (N, 3), not {self.points.shape}")
        self.sensor_origin = None if sensor_origin is None else self._origins(sensor_origin)
        self.up = None if up is None else checked_direction("up", up, 3)
        self.support_plane = (
            None if support_plane is None else checked_direction("support_plane", support_plane, 4)
        )
        if not isinstance(state, AdaptationState | None):
            raise InputError(f"state must be an earlier result's, not a {type(state).__name__}")
        self.state = state
        self.priority = None if priority is None else float(checked_hint("priority", priority, ()))

    def __repr__(self) -> str:
        hints = [name for name, value in vars(self).items() if value is not None][1:]
        return f"Cluster({', '.join([f'{len(self.points)} points', *hints])})"

    @property
    def vertical(self) -> Floats | None:
        """`up`, or else the support's normal."""
        plane = self.support_plane
        return plane[:3] if self.up is None and plane is not None else self.up

    @property
    def viewpoints(self) -> Floats:
        """The sensor's origins as rows: none, one for all points, or one for each."""
        return np.zeros((0, 3)) if self.sensor_origin is None else self.sensor_origin.reshape(-1, 3)

    def replace(self, **changes: Any) -> "Cluster":
        """A shallow copy. The changes are not checked."""
        changed = object.__new__(Cluster)
        vars(changed).update(vars(self), **changes)
        return changed

    def take(self, rows: Ints) -> "Cluster":
        origins = self.sensor_origin
        if origins is not None and origins.ndim == 2:
            origins = origins.take(rows, axis=0)
        return self.replace(points=self.points.take(rows, axis=0), sensor_origin=origins)

    def where(self, kept: Mask) -> "Cluster":
        return self if kept.all() else self.take(np.flatnonzero(kept))

    def finite(self) -> "Cluster":
        kept = within_reach(self.points, -1, FARTHEST)
        if self.sensor_origin is not None:
            kept &= within_reach(self.viewpoints, -1, FARTHEST)
        return self.where(kept)

    def object_frame(self) -> ObjectFrame:
        sensor = None if self.sensor_origin is None else moments(self.viewpoints)[0]
        return ObjectFrame.fit(self.points, self.vertical, sensor)

    def _origins(self, value: npt.ArrayLike) -> Floats:
        origins = checked_numbers("sensor_origin", value)
        if origins.shape == self.points.shape:
            return origins  # a row that is not finite goes the way of a point that is not
        return checked_hint("sensor_origin", origins, (3,), alternative=f" or {self.points.shape}")


def checked_numbers(name: str, value: npt.ArrayLike) -> Floats:
    try:
        with np.errstate(invalid="ignore"):  # drivers send signalling NaNs
            return np.asarray(value, np.float64, order="C")
    except (TypeError, ValueError, RuntimeError) as error:
        raise InputError(f"{name} must be numbers: {one_line(error)}") from error


def checked_hint(
    name: str, value: npt.ArrayLike, shape: tuple[int, ...], alternative: str = ""
) -> Floats:
    hint = checked_numbers(name, value)
    if hint.shape != shape:
        raise InputError(f"{name} must have shape {shape}{alternative}, not {hint.shape}")
    if not (np.abs(hint) < FARTHEST).all():
        raise InputError(f"{name} must be finite and under {FARTHEST:g}, not {hint.tolist()}")
    return hint


def checked_direction(name: str, value: npt.ArrayLike, count: int) -> Floats:
    """A hint scaled so that its first three numbers are a unit vector."""
    hint = checked_hint(name, value, (count,))
    length = lengths(hint[:3])
    if length < 1e-9:
        raise InputError(f"{name} has no direction: {hint.tolist()}")
    return hint / length
