"""Which cluster is which track. It goes by geometry, since segmenters renumber."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from pointmac_ros.geometry.arrays import Floats, Ints, lengths
from pointmac_ros.geometry.clouds import moments
from pointmac_ros.geometry.search import distances_to
from pointmac_ros.pipeline.frame import Source
from pointmac_ros.pipeline.tracking.track import Track

# In a track's sizes.
_GATE = 0.35  # beyond the error of its predicted motion
_LARGEST_ERROR = 1.0  # a long-hidden track must not claim whatever turns up near it
_ON_SURFACE = 0.08
_SAME_ID, _OTHER_CLASS, _MISSED = -0.1, 0.2, 0.1  # costs
# Shares of a cluster.
_LEAST_PART = 0.1
_MOST_FOREIGN = 0.15  # more is something new, which must not be left out


class ClusterSample(NamedTuple):
    """A few points of a cluster, in the tracker's frame."""

    points: Floats
    source: Source


def associate(
    samples: Sequence[ClusterSample],
    tracks: Sequence[Track],
    stamp: float,
    longest: float,
    is_uncovered: Callable[[int, Track], bool],
) -> dict[int, Track]:
    """A track for the index of each sample that has one, best pairs first.

    `is_uncovered` tells whether a sample was there all along, behind a track that has left.
    """
    if not samples:
        return {}
    centres, pairs = np.array([moments(sample.points)[0] for sample in samples]), []
    matches = _unmoved(centres, tracks)
    taken = set(matches.values())
    for number, track in enumerate(tracks if len(matches) < len(samples) else ()):
        if track in taken:
            continue
        shift, error = track.predicted(min(max(stamp - track.seen_at, 0), longest))
        gate = _GATE * track.size + min(3 * error, _LARGEST_ERROR * track.size)
        offsets = lengths(centres - track.centre - shift)
        near = np.flatnonzero(offsets < gate + track.size / 2).tolist()
        if not near:
            continue
        points = [samples[index].points for index in near]
        distances = distances_to(np.concatenate(points) - shift, track.outline)
        sizes = np.array([len(each) for each in points])
        means = np.add.reduceat(distances, sizes.cumsum() - sizes) / sizes
        for index, apart in zip(near, means.tolist(), strict=True):
            if apart < gate:
                cost = (apart + 0.1 * offsets[index]) / track.size
                pairs.append(
                    (cost + _label_cost(samples[index].source, track), index, number, apart)
                )
    for _, index, number, apart in sorted(pairs):
        track = tracks[number]
        if index in matches or track in taken:
            continue
        if apart < _ON_SURFACE / 2 * track.size or not is_uncovered(index, track):
            matches[index] = track
            taken.add(track)
    return matches


def owners_in(points: Floats, tracks: Sequence[Track], stamp: float) -> Ints | None:
    """For each point, the index of the track that it lies on; None unless several own a share."""
    surfaces = (track.surface() + track.predicted(stamp - track.seen_at)[0] for track in tracks)
    distances = np.array([distances_to(points, surface) for surface in surfaces])
    sizes, owners = np.array([track.size for track in tracks]), distances.argmin(0)
    on_surface = distances.min(0) < _ON_SURFACE * sizes[owners]
    present = np.bincount(owners[on_surface], minlength=len(tracks)) > _LEAST_PART * len(points)
    if present.sum() < 2 or on_surface.mean() < 1 - _MOST_FOREIGN:
        return None
    return np.where(present[:, None], distances, np.inf).argmin(0)


def _unmoved(centres: Floats, tracks: Sequence[Track]) -> dict[int, Track]:
    """The usual case, and a cheap one: one cluster alone is where a track's last was."""
    if not (recent := [track for track in tracks if not track.missed]):
        return {}
    apart = lengths(centres[:, None] - np.array([t.middle for t in recent])) / [
        t.size for t in recent
    ]
    rivals = apart < 2.5 * _ON_SURFACE
    alone = (rivals.sum(0) == 1) & (rivals.sum(1, keepdims=True) == 1)
    return {index: recent[n] for index, n in np.argwhere(alone & (apart < _ON_SURFACE)).tolist()}


def _label_cost(source: Source, track: Track) -> float:
    """What the segmenter says settles only near ties."""
    same_id = bool(source.id) and source.id == track.source.id
    other_class = source.class_name != track.source.class_name
    return _SAME_ID * same_id + _OTHER_CLASS * other_class + _MISSED * track.missed
