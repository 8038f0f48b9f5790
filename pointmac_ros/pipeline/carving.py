"""Inferred points where no surface can be: in free space, or inside a neighbour."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence

import numpy as np

from pointmac_ros.completion.result import Completion, Status
from pointmac_ros.geometry.arrays import dots, lengths
from pointmac_ros.geometry.boxes import Box
from pointmac_ros.geometry.free_space import FreeSpaceMap
from pointmac_ros.geometry.search import nearest_rows
from pointmac_ros.pipeline.frame import FrameObject
from pointmac_ros.pipeline.tracking.track import Moment, Track, shape_in_frame, shape_of

_TOUCHING = 0.001  # metres
_SQUARELY = 0.7  # the cosine to the normal; beside an open edge, nothing is inside
_MOST_INSIDE = 0.02  # of a kept shape's inferred points; fewer are not worth another pass


def carved_together(
    results: Mapping[FrameObject, Completion], objects: Sequence[FrameObject], now: Moment
) -> dict[FrameObject, Completion]:
    """New results for some of the frame's `objects`, less free space and the others' room."""
    results = {
        item: carved(result, item.cluster.free_space) if item.cluster.free_space else result
        for item, result in results.items()
    }
    whole = [result for result in results.values() if result.status is Status.COMPLETED]
    others = _near(whole, (item for item in objects if item not in results), now)
    whole += [shape_in_frame(item, now) for item in others]
    return {
        item: outside_neighbours(result, [other for other in whole if other is not result])
        for item, result in results.items()
    }


def tracks_inside(
    newcomers: Iterable[Completion], objects: Iterable[FrameObject], now: Moment
) -> Iterator[Track]:
    """Those whose kept shapes were inferred where a surer newcomer turns out to be."""
    whole = [result for result in newcomers if result.status is Status.COMPLETED]
    for item in _near(whole, objects, now):
        shape = shape_in_frame(item, now)
        inside = len(shape.points) - len(outside_neighbours(shape, whole).points)
        if item.track and inside > _MOST_INSIDE * np.count_nonzero(~shape.observed):
            yield item.track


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


def _near(
    results: Sequence[Completion], objects: Iterable[FrameObject], now: Moment
) -> Iterator[FrameObject]:
    """Those with a shape that may touch a result. Boxes decide, so that few shapes are moved."""
    for item in objects if results else ():
        if shape := shape_of(item):
            box = shape.box.moved(item.track.to_frame(now)) if item.track else shape.box
            if any(_may_overlap(box, result.box) for result in results):
                yield item


def _may_overlap(a: Box, b: Box) -> bool:
    """Whether their bounding spheres do. Lists are quicker than arrays for three numbers."""
    diagonals = math.hypot(*a.size.tolist()) + math.hypot(*b.size.tolist())
    return math.dist(a.center.tolist(), b.center.tolist()) <= diagonals / 2
