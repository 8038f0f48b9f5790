"""A labelled frame to clusters, each with the hints that hold for it."""

from collections.abc import Collection

import numpy as np

from pointmac_ros.completion.cluster import FARTHEST, Cluster
from pointmac_ros.errors import InputError
from pointmac_ros.geometry.arrays import Floats, Ints, lengths
from pointmac_ros.geometry.planes import dominant_plane, heights
from pointmac_ros.pipeline.frame import Frame

MOST_OBJECTS = 1000


def split(frame: Frame, ignore_labels: Collection[int]) -> dict[int | None, Cluster]:
    """Clusters by rising label. An unlabelled frame is one cluster, under None."""
    points, labels = valid_points(frame)
    groups: dict[int | None, Floats] = {None: points} if len(points) else {}
    plane = None
    if labels is not None:
        # Modulo 2³², since -1 in the usual uint32 field arrives as 4294967295.
        ignored = np.isin(labels % 2**32, [label % 2**32 for label in ignore_labels])
        objects = points[~ignored]
        groups = _by_label(objects, labels[~ignored])
        plane = _support(points[ignored], objects, frame.up)
    return {
        label: Cluster(
            members,
            _sensor_for(members, frame),
            frame.up,
            plane
            if plane is not None and _stands_on(members, plane, frame.up is not None)
            else None,
        )
        for label, members in groups.items()
    }


def support_labels(frame: Frame) -> list[int]:
    """The labels that lie in the frame's dominant plane, unless all of them do."""
    points, labels = valid_points(frame)
    if labels is None or (found := dominant_plane(points, frame.up)) is None:
        return []
    plane, tolerance = found
    groups = _by_label(points, labels)
    flat = {
        k for k, p in groups.items() if np.mean(np.abs(heights(p, plane)) < 2 * tolerance) > 0.8
    }
    return sorted(label for label in flat if label is not None) if len(flat) < len(groups) else []


def valid_points(frame: Frame) -> tuple[Floats, Ints | None]:
    """Points and labels less NaN, Inf and the zeros with which drivers mark a missing return."""
    x, y, z = np.abs(frame.points.T)
    reach = np.maximum(np.maximum(x, y), z)
    valid = (reach > 0) & (reach < FARTHEST)
    return frame.points[valid], None if frame.labels is None else frame.labels[valid]


def _by_label(points: Floats, labels: Ints) -> dict[int | None, Floats]:
    order = np.argsort(labels, kind="stable")
    names, starts = np.unique(labels[order], return_index=True)
    if len(names) > MOST_OBJECTS:
        raise InputError(f"it has {len(names)} different labels, and the limit is {MOST_OBJECTS}")
    return dict(zip(names.tolist(), np.split(points[order], starts)[1:], strict=True))


def _support(background: Floats, objects: Floats, up: Floats | None) -> Floats | None:
    if not len(objects) or (found := dominant_plane(background, up)) is None:
        return None
    plane = found[0]
    # With nothing to say which way is up, it is the side that the objects are on.
    return -plane if up is None and np.median(heights(objects[::16], plane)) < 0 else plane


def _stands_on(points: Floats, plane: Floats, level: bool) -> bool:
    """A plane not known to be level may be the wall behind, so the object must come close to it."""
    (low, high), (lowest, highest) = _bounds(points), _bounds(heights(points, plane))
    return bool(lowest > -0.25 * highest and (level or lowest < lengths(high - low)))


def _bounds(points: Floats) -> Floats:
    """The least and greatest of nearly all rows: a stray must not move them."""
    return np.quantile(points[:: len(points) // 256 + 1], [0.02, 0.98], axis=0)


def _sensor_for(points: Floats, frame: Frame) -> Floats | None:
    """By default the frame's origin, unless this looks like a frame centred on the object."""
    if frame.sensor_origin is not None or not frame.origin_may_be_sensor:
        return frame.sensor_origin
    low, high = _bounds(points)
    margin = 0.1 * lengths(high - low)
    inside = (low < margin).all() and (high > -margin).all()
    return None if inside else np.zeros(3)
