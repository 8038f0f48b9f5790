"""An object as a shape for a motion planner: closed, padded by its uncertainty, on its support."""

from dataclasses import dataclass

import numpy as np

from pointmac_ros.geometry.arrays import Floats, lengths
from pointmac_ros.geometry.boxes import Box
from pointmac_ros.geometry.hulls import Mesh, lofted_hull, padded_bounds
from pointmac_ros.geometry.poses import Pose
from pointmac_ros.pipeline.frame import FrameObject
from pointmac_ros.pipeline.settings import Settings

_SURE_SHARE = 0.97  # an inferred point less sure than these is a hedge, and is padded no more
_STRAY = 0.2  # of the diagonal of its box; an inferred point farther outside that is left out
_UNCERTAINTIES = 2  # one is only the mean error


@dataclass(frozen=True)
class CollisionShape:
    box: Box
    mesh: Mesh | None = None
    """About the box's centre, along its axes. Without it, the box is the shape."""

    def outline(self) -> Floats:
        """Points whose convex hull is the shape's."""
        if self.mesh is None:
            return self.box.corners()
        return Pose(self.box.rotation, self.box.center).apply(self.mesh.vertices)


def collision_shape(item: FrameObject, to_fixed: Pose, settings: Settings) -> CollisionShape:
    result = item.completion
    own = Pose(result.box.rotation, result.box.center)
    near = result.observed | result.box.contains(
        result.points, _STRAY * lengths(result.box.size).item()
    )
    points, floor = own.inverse().apply(result.points[near]), -np.inf
    most = np.quantile(result.uncertainty, _SURE_SHARE)
    radii = settings.collision_padding + _UNCERTAINTIES * np.minimum(result.uncertainty[near], most)
    support = item.cluster.support_plane
    if support is not None and (plane := own.inverse().apply_to_plane(support))[2] > 0.9:
        floor = -plane[3] / plane[2]
    low, high = padded_bounds(points, radii, floor)
    centre = (low + high) / 2
    box = Box(centre, np.eye(3), high - low).moved(to_fixed @ own)
    if settings.collision_shape == "box":
        return CollisionShape(box)
    return CollisionShape(box, lofted_hull(points - centre, radii, floor - centre[2]))
