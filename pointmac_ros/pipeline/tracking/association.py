"""Which cluster is which track. It goes by geometry, since segmenters renumber."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pointmac_ros.geometry.arrays import Floats, lengths
from pointmac_ros.geometry.slabs import nearest_rows
from pointmac_ros.pipeline.frame import Source
from pointmac_ros.pipeline.tracking.track import Track

_GATE = 0.35  # of a track's size, beyond the doubt in its motion
_MOST_DOUBT = 1.0  # in sizes; a long-hidden track must not claim whatever turns up near it
_LEAST_PART = 0.2  # of a cluster
# Costs, in sizes.
_SAME_ID, _OTHER_CLASS, _MISSED = -0.1, 0.2, 0.1


class Glimpse(NamedTuple):
    """A few points of a cluster, in the tracker's frame."""

    points: Floats
    source: Source


def associate(
    glimpses: Sequence[Glimpse], tracks: Sequence[Track], stamp: float, longest: float
) -> dict[int, Track]:
    """A track for the index of each glimpse that has one, best pairs first."""
    if not glimpses:
        return {}
    centres = np.array([glimpse.points.mean(0) for glimpse in glimpses])
    pairs = []
    for number, track in enumerate(tracks):
        shift, doubt = track.foreseen(float(np.clip(stamp - track.seen_at, 0, longest)))
        centre, size = track.box.center + shift, track.size
        gate = _GATE * size + min(3 * doubt, _MOST_DOUBT * size)
        outline = track.outline - track.box.center
        for index in np.flatnonzero(lengths(centres - centre) < gate + size / 2).tolist():
            points, source = glimpses[index].points - centre, glimpses[index].source
            apart = float(lengths(points - outline[nearest_rows(points, outline)]).mean())
            if apart < gate:
                cost = (apart + 0.1 * lengths(centres[index] - centre)) / size
                pairs.append((cost + _hearsay(source, track), index, number))
    matches: dict[int, Track] = {}
    taken = set()
    for _, index, number in sorted(pairs):
        if index not in matches and number not in taken:
            matches[index] = tracks[number]
            taken.add(number)
    return matches


def has_swallowed(points: Floats, track: Track, hidden: Sequence[Track]) -> bool:
    """Whether the cluster matched to a track also holds an object that has gone missing."""
    if not hidden:
        return False
    beyond = points[~track.box.contains(points, 0.1 * track.size)]
    least = _LEAST_PART * len(points)
    return len(beyond) > least and any(
        other.box.contains(beyond, 0.1 * other.size).sum() > least for other in hidden
    )


def _hearsay(source: Source, track: Track) -> float:
    """What the segmenter says settles only near ties."""
    same_id = bool(source.id) and source.id == track.source.id
    other_class = source.class_name != track.source.class_name
    return _SAME_ID * same_id + _OTHER_CLASS * other_class + _MISSED * track.missed
