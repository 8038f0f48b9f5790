"""Inferred points where no surface can be: in free space, or inside a neighbour."""

import math
import time
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from pointmac_ros.completion.budget import Costs
from pointmac_ros.completion.result import Completion, Status
from pointmac_ros.geometry.arrays import dots, lengths
from pointmac_ros.geometry.boxes import Box
from pointmac_ros.geometry.free_space import FreeSpaceMap
from pointmac_ros.geometry.search import nearest_rows
from pointmac_ros.pipeline.frame import FrameObject
from pointmac_ros.pipeline.tracking.track import Moment, shape_in_frame, shape_of

_TOUCHING = 0.001  # metres
_SQUARELY = 0.7  # the cosine to the normal; beside an open edge, nothing is inside
_MOST_INSIDE = 0.02  # of a shape's inferred points; for fewer, its box should stay as it is


def carved_together(
    results: Mapping[FrameObject, Completion], objects: Sequence[FrameObject], now: Moment
) -> dict[FrameObject, Completion]:
    """New results for some of the frame's `objects`, less free space and the others' room."""
    results = {
        item: carved(result, item.cluster.free_space) if item.cluster.free_space else result
        for item, result in results.items()
    }
    whole = [result for result in results.values() if result.status is Status.COMPLETED]
    others = (item for item in objects if item not in results)
    whole += [shape_in_frame(item, now) for item in _near([r.box for r in whole], others, now)]
    return {
        item: outside_neighbours(result, [other for other in whole if other is not result])
        for item, result in results.items()
    }


class OverlapRemover:
    """Carves earlier shapes again, once a neighbour has appeared, changed or come to rest."""

    def __init__(self) -> None:
        self._costs = Costs()
        self._due: set[int] = set()

    def remove(self, objects: Sequence[FrameObject], deadline: float, now: Moment) -> None:
        """What there is no time for waits for a later frame."""
        self._costs.begin_frame()
        settled = [item for item in objects if _is_settled(item)]
        # Without tracking, only a known part arrives after its neighbours were carved.
        changed = [o for o in settled if (o.track.room_changed if o.track else o.part)]
        boxes = [_box_of(item, now) for item in changed]
        self._due |= {item.id for item in _near(boxes, objects, now)}
        self._due &= {item.id for item in objects}
        for track in (item.track for item in changed if item.track):
            track.room_changed = False
        for item in (item for item in settled if item.id in self._due):
            if time.monotonic() + self._costs.of("carve", 1) > deadline:
                return
            with self._costs.measuring("carve", 1):
                _give_way(item, settled, now)
            self._due.remove(item.id)


def _is_settled(item: FrameObject) -> bool:
    """A shape that is on the move may be misplaced, and must not cut into another for good."""
    return shape_of(item) is not None and (item.track is None or item.track.is_at_rest)


def _give_way(item: FrameObject, objects: Sequence[FrameObject], now: Moment) -> None:
    if (item.track or item).part:  # its surface is known, not inferred
        return
    others = (other for other in objects if other is not item)
    if not (neighbours := _near([_box_of(item, now)], others, now)):
        return
    shape = shape_in_frame(item, now)
    result = outside_neighbours(shape, [shape_in_frame(other, now) for other in neighbours])
    if len(shape.points) - len(result.points) <= _MOST_INSIDE * np.count_nonzero(~shape.observed):
        return
    if item.track:
        item.track.reshape(item, result, now)
    else:
        item.completion = result


def carved(result: Completion, free_space: FreeSpaceMap) -> Completion:
    """Less the inferred points that the sensor's rays passed through."""
    if result.status is not Status.COMPLETED:
        return result
    inferred, kept = np.flatnonzero(~result.observed), result.observed.copy()
    kept[inferred] = ~free_space.passes_through(result.points.take(inferred, axis=0))
    return result.where(kept)


def outside_neighbours(result: Completion, neighbours: Sequence[Completion]) -> Completion:
    """Less the inferred points that lie behind a neighbour's surface, where that is surer."""
    if result.status is not Status.COMPLETED:
        return result
    if not (near := [other for other in neighbours if _may_overlap(result.box, other.box)]):
        return result
    inferred, kept = np.flatnonzero(~result.observed), np.ones(len(result.points), bool)
    points = result.points.take(inferred, axis=0)
    for other in near:
        if len(rows := inferred[other.box.contains(points)]):
            closest = nearest_rows(result.points[rows], other.points)
            offsets = other.points[closest] - result.points[rows]
            depths = dots(offsets, other.normals[closest])
            inside = depths > np.maximum(_SQUARELY * lengths(offsets), _TOUCHING)
            kept[rows[inside & (other.uncertainty[closest] < result.uncertainty[rows])]] = False
    return result.where(kept)


def _near(boxes: Sequence[Box], objects: Iterable[FrameObject], now: Moment) -> list[FrameObject]:
    """Those whose shapes may touch any of the boxes. So few shapes need moving into the frame."""
    if not boxes:
        return []
    own = {item: _box_of(item, now) for item in objects if shape_of(item)}
    return [item for item in own if any(_may_overlap(own[item], box) for box in boxes)]


def _box_of(item: FrameObject, now: Moment) -> Box:
    shape = shape_of(item)
    assert shape
    return shape.box.moved(item.track.to_frame(now)) if item.track else shape.box


def _may_overlap(a: Box, b: Box) -> bool:
    """Whether their bounding spheres do. Lists are quicker than arrays for three numbers."""
    diagonals = math.hypot(*a.size.tolist()) + math.hypot(*b.size.tolist())
    return math.dist(a.center.tolist(), b.center.tolist()) <= diagonals / 2
