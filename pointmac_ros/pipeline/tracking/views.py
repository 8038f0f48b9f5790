"""What was measured of one object over time. All is in the object's own coordinates."""

from collections import deque
from typing import NamedTuple

import numpy as np

from pointmac_ros.geometry.arrays import Floats, Mask, dots, lengths, unit
from pointmac_ros.geometry.clouds import span
from pointmac_ros.geometry.ranks import median
from pointmac_ros.geometry.sampling import subsample
from pointmac_ros.geometry.search import count_near, nearest_rows

FUSED_FRAMES = 5
_VIEW_POINTS = 2048
_SAME_SIDE, _SAME_PLACE = np.cos(np.radians([20, 5]))


class View(NamedTuple):
    points: Floats
    origin: Floats
    """The sensor's."""

    def cosine_to(self, origin: Floats) -> float:
        """Between two sensors, as the object sees them."""
        return float(self.origin @ origin / (lengths(self.origin) * lengths(origin) + 1e-12))


class ViewHistory:
    """The last few frames, and one view for each side that was seen before."""

    def __init__(self) -> None:
        self.recent: deque[View] = deque(maxlen=FUSED_FRAMES)
        self._sides: list[View] = []

    def add_frame(self, view: View, follows_on: bool) -> None:
        if not follows_on or (self.recent and view.cosine_to(self.recent[0].origin) < _SAME_SIDE):
            self.recent.clear()
        self.recent.append(view)

    def is_new_side(self, origin: Floats) -> bool:
        return all(side.cosine_to(origin) < _SAME_SIDE for side in self._sides)

    def recur(self, points: Floats, radius: float, frames: int) -> Mask:
        """Which points the newest frames all measured too, of as many as there are."""
        found = np.ones(len(points), bool)
        for view in list(self.recent)[-frames:]:
            found &= count_near(points, view.points, radius, 1) > 0
        return found

    def fused(self) -> View:
        """Real points that most recent frames agree on, and of those the less noisy half.

        Mask bleed and flying pixels fall elsewhere in each frame, and so lose the vote.
        """
        newest = self.recent[-1]
        if len(self.recent) < 3:
            return newest
        pool = subsample(np.concatenate([view.points for view in self.recent]), _VIEW_POINTS * 2)
        offsets = np.array([v.points[nearest_rows(pool, v.points)] - pool for v in self.recent])
        distances = lengths(offsets)
        votes = distances <= 2.5 * median(distances[:, ::16].ravel())
        agreed = 2 * votes.sum(0) > len(self.recent)
        noise = np.abs((dots(offsets, unit(pool - newest.origin)) * votes).sum(0))
        return View(pool[agreed & (noise <= median(noise[agreed]))], newest.origin)

    def other_sides(self, view: View, count: int) -> list[View]:
        """Of two views from one side the newer is enough, unless it shows much less."""
        return [
            side
            for side in self._sides[max(len(self._sides) - count, 0) :]
            if side.cosine_to(view.origin) < _SAME_SIDE
            or span(view.points) < 0.85 * span(side.points)
        ]

    def keep_side(self, view: View, count: int) -> None:
        """A side keeps its first origin, or a slow orbit would drag one view all the way round."""
        points = subsample(view.points, _VIEW_POINTS).copy()
        if self.is_new_side(view.origin):
            self._sides.append(View(points, view.origin))
        while len(self._sides) > max(count, 1):  # the one between the closest neighbours goes
            directions = unit(self.origins())
            crowding = np.exp(3 * directions @ directions.T).sum(1)
            del self._sides[crowding[:-1].argmax()]
        for index, side in enumerate(self._sides):
            if side.cosine_to(view.origin) > _SAME_PLACE and span(points) > 0.85 * span(
                side.points
            ):
                self._sides[index] = View(points, side.origin)

    def origins(self) -> Floats:
        return np.array([side.origin for side in self._sides])
