"""What the completer answers."""

from dataclasses import dataclass, replace
from enum import Enum

import numpy as np

from pointmac_ros.completion.cluster import AdaptationState
from pointmac_ros.geometry.arrays import Floats, Mask, lengths
from pointmac_ros.geometry.boxes import Box, box_along, lengthwise
from pointmac_ros.geometry.poses import Pose

_GUESS = 0.045  # of the diagonal of the box


class Status(str, Enum):
    """Any status but the first comes with the finite measured points, so no obstacle vanishes."""

    COMPLETED = "completed"
    TOO_FEW_POINTS = "too_few_points"
    TOO_LARGE = "too_large"
    OUT_OF_TIME = "out_of_time"
    POOR_FIT = "poor_fit"

    def __str__(self) -> str:
        return self.value


@dataclass(frozen=True, eq=False)
class Completion:
    """One object, in its cluster's frame."""

    points: Floats
    """(M, 3) float64: measured points, unmoved, then inferred ones where those leave a gap."""
    observed: Mask
    """(M,): whether each point was measured."""
    normals: Floats
    """(M, 3): outward unit vectors."""
    uncertainty: Floats
    """(M,): the expected distance to the true surface, in metres; 0 unless `completed`."""
    box: Box
    status: Status
    steps: int
    """Adaptation steps run, whether or not their result was kept."""
    state: AdaptationState | None
    """For this object's next `Cluster`."""

    @property
    def mean_uncertainty(self) -> float:
        """Over the inferred surface, in metres; 0 if nothing was inferred."""
        return mean_over_surface(self.uncertainty[~self.observed])

    @property
    def is_guess(self) -> bool:
        """Whether so much of the shape is so uncertain that it should not be relied on."""
        return bool(self.mean_uncertainty > _GUESS * lengths(self.box.size))

    def moved(self, pose: Pose) -> "Completion":
        points, normals = pose.apply(self.points), pose.turn(self.normals)
        return replace(self, points=points, normals=normals, box=self.box.moved(pose))

    def where(self, kept: Mask) -> "Completion":
        """With only these points, and the box round them."""
        if kept.all():
            return self
        points, observed = self.points.compress(kept, axis=0), self.observed[kept]
        return replace(
            self,
            points=points,
            observed=observed,
            normals=self.normals.compress(kept, axis=0),
            uncertainty=self.uncertainty[kept],
            box=lengthwise(box_along(self.box.rotation, points, observed)),
        )


def mean_over_surface(uncertainty: Floats) -> float:
    """Of inferred points. Each stands for more surface the less sure it is, and weighs as much."""
    return float(np.average(uncertainty, weights=uncertainty)) if uncertainty.any() else 0.0
