"""A labelled frame to clusters, each with the hints that hold for it."""

from collections.abc import Collection

import numpy as np

from pointmac_ros.completion.cluster import FARTHEST, Cluster
from pointmac_ros.errors import InputError
from pointmac_ros.geometry.arrays import Floats, Ints, Mask, dots, lengths
from pointmac_ros.geometry.clouds import within_reach
from pointmac_ros.geometry.planes import dominant_plane, heights
from pointmac_ros.geometry.ranks import bounds
from pointmac_ros.geometry.slabs import nearest_rows
from pointmac_ros.geometry.thinning import spread_out
from pointmac_ros.pipeline.frame import MOST_OBJECTS, Frame


def split(
    frame: Frame, ignore_labels: Collection[int], clearance: float = 0.0
) -> dict[int | None, Cluster]:
    """Clusters by rising label. An unlabelled frame is one cluster, under None.

    Points within `clearance` of the support count only at an object's foot.
    """
    points, labels = valid_points(frame)
    groups: dict[int | None, Floats] = {None: points} if len(points) else {}
    plane = frame.support
    if labels is not None:
        ignored = _ignored(labels, frame, ignore_labels)
        objects, members = points.compress(~ignored, axis=0), groups_of(labels[~ignored], "labels")
        groups = {label: objects.take(rows, axis=0) for label, rows in members.items()}
        if plane is None:
            plane = support_under(points.compress(ignored, axis=0), objects, frame.up)
    level = frame.up is not None or frame.support is not None

    def cluster_of(members: Floats) -> Cluster:
        sensor = _sensor_for(members, frame)
        if plane is None or not _stands_on(members, plane, level):
            return Cluster(members, sensor, frame.up)
        return Cluster(_without_bleed(members, plane, clearance), sensor, frame.up, plane)

    return {label: cluster_of(members) for label, members in groups.items()}


def support_labels(frame: Frame) -> list[int]:
    """The labels that lie in the frame's dominant plane, unless all of them do."""
    points, labels = valid_points(frame)
    if labels is None or (found := dominant_plane(points, frame.up)) is None:
        return []
    plane, tolerance = found
    near, groups = np.abs(heights(points, plane)) < 2 * tolerance, groups_of(labels, "labels")
    flat = [label for label, rows in groups.items() if near[rows].mean() > 0.8]
    return flat if len(flat) < len(groups) else []


def is_valid(points: Floats) -> Mask:
    """False for NaN, Inf and the zeros with which drivers mark a missing return."""
    return within_reach(points, 0, FARTHEST)


def valid_points(frame: Frame) -> tuple[Floats, Ints | None]:
    if (valid := is_valid(frame.points)).all():
        return frame.points, frame.labels
    labels = None if frame.labels is None else frame.labels[valid]
    return frame.points.compress(valid, axis=0), labels


def groups_of(values: Ints, noun: str) -> dict[int, Ints]:
    """Where each value stands, by rising value."""
    order = np.argsort(values, kind="stable")
    names, starts = _runs(values[order])
    if len(names) > MOST_OBJECTS:
        raise InputError(f"it has {len(names)} different {noun}, and the limit is {MOST_OBJECTS}")
    return dict(zip(names.tolist(), np.split(order, starts)[1:], strict=True))


def support_under(background: Floats, objects: Floats, up: Floats | None) -> Floats | None:
    """It is sought round the objects first: a small table shows less than the floor beyond it."""
    if not len(objects) or not len(background):
        return None
    sample, near = spread_out(background, 4096), spread_out(objects, 128)
    closest = lengths(sample - near[nearest_rows(sample, near)]).argsort()[: len(sample) // 4]
    found = dominant_plane(sample[closest], up) or dominant_plane(background, up)
    if found is None:
        return None
    plane = found[0]
    # With nothing to say which way is up, it is the side that the objects are on.
    return -plane if up is None and np.median(heights(objects[::16], plane)) < 0 else plane


def _ignored(labels: Ints, frame: Frame, ignore_labels: Collection[int]) -> Mask:
    names, starts = _runs(labels)  # an image's rows hold few
    if frame.sources is None:
        # Modulo 2³², since -1 in the usual uint32 field arrives as 4294967295.
        ignored = np.isin(names % 2**32, [label % 2**32 for label in ignore_labels])
    else:
        ignored = ~np.isin(names, list(frame.sources))
    return ignored.repeat(np.diff(starts, append=len(labels)))


def _runs(values: Ints) -> tuple[Ints, Ints]:
    """The value and the start of each run of equal ones."""
    starts = np.flatnonzero(np.append(len(values) > 0, values[1:] != values[:-1]))
    return values[starts], starts


def _stands_on(points: Floats, plane: Floats, level: bool) -> bool:
    """A plane not known to be level may be the wall behind, so the object must come close to it."""
    (low, high), (lowest, highest) = _bounds(points), _bounds(heights(points, plane))
    return bool(lowest > -0.25 * highest and (level or lowest < lengths(high - low)))


def _without_bleed(points: Floats, plane: Floats, clearance: float) -> Floats:
    """A mask one pixel too large takes in a streak of the support, far behind the object."""
    levels = heights(points, plane)
    low = np.abs(levels) < clearance
    if not 0 < low.mean() < 0.5:  # a flat object is all foot
        return points
    shins = spread_out(points.compress(~low & (levels < 2 * clearance), axis=0), 512)
    if len(shins):
        rows = np.flatnonzero(low)
        feet = points.take(rows, axis=0)
        apart = feet - shins.take(nearest_rows(feet, shins), axis=0)
        low[rows] = dots(apart, apart) - dots(apart, plane[:3]) ** 2 > clearance**2
    return points.compress(~low, axis=0) if low.any() else points


def _bounds(points: Floats) -> Floats:
    """The least and greatest of nearly all rows: a stray must not move them."""
    return bounds(points[:: len(points) // 256 + 1], 0.02)


def _sensor_for(points: Floats, frame: Frame) -> Floats | None:
    """By default the frame's origin, unless this looks like a frame centred on the object."""
    if frame.sensor_origin is not None or not frame.origin_may_be_sensor:
        return frame.sensor_origin
    low, high = _bounds(points)
    margin = 0.1 * lengths(high - low)
    inside = (low < margin).all() and (high > -margin).all()
    return None if inside else np.zeros(3)
