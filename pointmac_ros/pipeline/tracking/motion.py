"""Where an object is heading: a Kalman filter of constant velocity, the same along every axis.

Its noise follows the object's size, so that one filter serves small and large objects.
"""

import numpy as np

from pointmac_ros.geometry.arrays import Floats
from pointmac_ros.pipeline.frame import Velocity

# Standard deviations, in the object's sizes and seconds.
_MEASUREMENT, _FIRST_SPEED, _ACCELERATION = 0.03, 2.0, 0.3


class Motion:
    def __init__(self, size: float) -> None:
        self._mean = np.zeros((2, 3))
        """Its position, from where it was last measured, and its velocity."""
        self._covariance = np.diag([_MEASUREMENT * size, _FIRST_SPEED * size]) ** 2
        self._size = size

    @property
    def velocity(self) -> Velocity:
        return Velocity(self._mean[1], float(self._covariance[1, 1]))

    def deviation(self, seconds: float) -> float:
        """Of the position that it predicts so much later, in metres."""
        return float(np.sqrt(self._predicted(seconds)[1][0, 0]))

    def observe(self, shift: Floats, size: float, seconds: float) -> None:
        self._size = size
        mean, covariance = self._predicted(seconds)
        gain = covariance[:, 0] / (covariance[0, 0] + (_MEASUREMENT * size) ** 2)
        self._mean = mean + np.outer(gain, shift - mean[0])
        self._mean[0] -= shift
        self._covariance = covariance - np.outer(gain, covariance[0])

    def _predicted(self, t: float) -> tuple[Floats, Floats]:
        advance = np.array([[1, t], [0, 1]])
        noise = (_ACCELERATION * self._size) ** 2 * np.array([[t**3 / 3, t**2 / 2], [t**2 / 2, t]])
        return advance @ self._mean, advance @ self._covariance @ advance.T + noise
