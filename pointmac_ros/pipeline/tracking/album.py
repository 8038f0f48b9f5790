"""The views that a moving sensor has had of a still object."""

from typing import NamedTuple

import numpy as np

from pointmac_ros.completion.admission import Sighting, clean
from pointmac_ros.completion.result import Completion
from pointmac_ros.geometry.arrays import Floats, Mask, lengths, unit
from pointmac_ros.geometry.clouds import span
from pointmac_ros.geometry.poses import Pose
from pointmac_ros.geometry.registration import Target, register
from pointmac_ros.geometry.sight import Sight
from pointmac_ros.geometry.thinning import spread_out

_VIEW_POINTS, _FITTED_POINTS, _TARGET_POINTS = 2048, 384, 3072
_NEW_VIEW = np.cos(np.radians(20))
_POSE_ERROR, _POSE_ERROR_PER_METRE = 0.005, np.radians(1)  # what localisation is expected to have
_FARTHEST_CORRECTION = 4.0  # in those errors; beyond it, the object or the map has moved
_WORST_MISFIT = 2.5  # uncertainties, for half of the points; a new side may hold a surprise
_MOST_SEEN_THROUGH = 0.1  # of a view's points


class View(NamedTuple):
    points: Floats
    origin: Floats


class Gathered(NamedTuple):
    """This frame's scan with the earlier views that still fit it, in this frame's coordinates."""

    scan: Sighting
    current: View
    earlier: list[View]
    to_fixed: Pose
    """As corrected by the object itself."""
    restarted: bool


class Album:
    """Views, and the surface that they gave, in the fixed frame. Both change only when a view is
    added, so the small errors of fitting each frame to them cannot add up."""

    def __init__(self, views: list[View], surface: Target) -> None:
        self._views, self._surface = views, surface

    @classmethod
    def of(cls, gathered: Gathered, result: Completion, most_views: int) -> "Album":
        pose = gathered.to_fixed
        views = [*gathered.earlier, gathered.current][-most_views:]
        rows = np.c_[
            pose.apply(result.points), result.normals @ pose.rotation.T, result.uncertainty
        ]
        rows = spread_out(rows, _TARGET_POINTS)
        floor = 0.005 * lengths(result.box.size)
        surface = Target(rows[:, :3], rows[:, 3:6], rows[:, 6] + floor)
        return cls([View(*map(pose.apply, view)) for view in views], surface)

    def lacks(self, gathered: Gathered) -> bool:
        """Whether this frame shows the object from a new side, or far more fully."""
        points, origin = gathered.current
        fuller = [len(points) > 2 * len(view.points) for view in self._views]
        return bool((~self._alike(gathered.to_fixed.apply(origin)) | fuller).all())

    def fit(self, current: View, to_fixed: Pose, sight: Sight) -> tuple[Pose, list[View]] | None:
        """The corrected pose and the views to add. None if the object is not where it was."""
        points = spread_out(current.points, _FITTED_POINTS)
        centre = points.mean(0)
        doubt = np.sqrt(2) * np.hypot(
            _POSE_ERROR, _POSE_ERROR_PER_METRE * lengths(centre - current.origin)
        )
        pose, misfit = register(points, current.origin, self._surface, doubt, to_fixed)
        correction = lengths(pose.apply(centre) - to_fixed.apply(centre))
        if correction > _FARTHEST_CORRECTION * doubt or np.median(misfit) > _WORST_MISFIT:
            return None
        back, views = pose.inverse(), []
        for view, alike in zip(self._views, self._alike(pose.apply(current.origin)), strict=True):
            points, origin = map(back.apply, view)
            gone = sight.passes_through(points)
            # A face that is now seen edge on is in free space at the slightest error.
            inward = points + 0.75 * doubt * unit(centre - points)
            if np.mean(gone & sight.passes_through(inward)) > _MOST_SEEN_THROUGH:
                return None
            # Of two views from one side the newer is enough, unless it has come too close.
            if (not alike or span(current.points) < 0.85 * span(points)) and not gone.all():
                views.append(View(points[~gone], origin))
        return pose, views

    def _alike(self, origin: Floats) -> Mask:
        centre = self._surface.points.mean(0)
        return (
            unit(np.array([v.origin for v in self._views]) - centre) @ unit(origin - centre)
            > _NEW_VIEW
        )


def gather(scan: Sighting, to_fixed: Pose, sight: Sight, album: Album | None) -> Gathered:
    current = View(clean(scan, _VIEW_POINTS).points, sight.origin)
    fitted = album.fit(current, to_fixed, sight) if album else None
    pose, earlier = fitted or (to_fixed, [])
    if earlier:
        views = [current, *earlier]
        points = np.concatenate([view.points for view in views])
        origins = np.repeat([v.origin for v in views], [len(v.points) for v in views], axis=0)
        scan = Sighting(points, origins, scan.up, scan.plane)
    return Gathered(scan, current, earlier, pose, restarted=fitted is None)
