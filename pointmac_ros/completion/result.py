"""What the completer answers."""

from dataclasses import dataclass
from enum import Enum

from pointmac_ros.completion.cluster import AdaptationState
from pointmac_ros.geometry.arrays import Floats, Mask
from pointmac_ros.geometry.boxes import Box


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
