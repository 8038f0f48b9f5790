"""Labels from colours, from boxes, and from clouds that come one to a cluster."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from pointmac_ros.geometry.arrays import Floats, Ints, lengths
from pointmac_ros.geometry.boxes import Box
from pointmac_ros.geometry.components import connected
from pointmac_ros.geometry.planes import heights
from pointmac_ros.pipeline.clusters import groups_of, support_under
from pointmac_ros.pipeline.frame import BACKGROUND, Frame, Source, check_count
from pointmac_ros.pipeline.settings import Settings

_BOX_MARGIN = 0.02  # of its diagonal; a tight box would lose half of the points on its faces


def by_colour(points: Floats, colours: Ints, settings: Settings) -> Frame:
    """Segmenters reuse a few colours, so each is also split where it has a gap."""
    frame = Frame.of_points(points, colours)
    assert frame.labels is not None
    labels, count = np.full(frame.size, BACKGROUND), 0
    for colour, members in groups_of(frame.labels, "colours").items():
        if colour not in settings.ignore_labels:
            labels[members] = count + connected(frame.points[members], settings.cluster_gap)
            count = int(labels[members].max()) + 1
    return with_groups(frame, labels, settings.min_points)


def with_groups(frame: Frame, labels: Ints, fewest: int) -> Frame:
    """The frame with an object for each label from 0 up that enough points have."""
    kept = np.flatnonzero(np.bincount(labels[labels >= 0]) >= fewest)
    check_count(len(kept))
    return frame.labelled(labels, dict.fromkeys(kept.tolist(), Source()))


def by_boxes(frame: Frame, detections: Sequence[tuple[Box, Source]], settings: Settings) -> Frame:
    """A point in several boxes goes to the smallest, and none that lies on the support counts."""
    check_count(len(detections))
    points = frame.points
    labels, order = np.full(len(points), BACKGROUND), np.argsort(points[:, 0])
    xs = points[order, 0]
    for label in sorted(range(len(detections)), key=lambda n: -detections[n][0].size.prod()):
        box = detections[label][0]
        reach = float(lengths(box.size))
        near = order[slice(*np.searchsorted(xs, box.center[0] + np.array([-reach, reach])))]
        labels[near[box.contains(points[near], _BOX_MARGIN * reach)]] = label
    boxed = labels != BACKGROUND
    support = support_under(points[~boxed], points[boxed], frame.up)
    if support is not None:
        labels[np.abs(heights(points, support)) < settings.support_clearance] = BACKGROUND
    sources = {label: source for label, (_, source) in enumerate(detections)}
    return replace(frame.labelled(labels, sources), support=support)


def joined(clusters: Sequence[tuple[Floats, Source]]) -> Frame:
    check_count(len(clusters))
    return Frame.of_points(
        np.concatenate([np.zeros((0, 3)), *(points for points, _ in clusters)]),
        np.repeat(np.arange(len(clusters)), [len(points) for points, _ in clusters]),
        sources={label: source for label, (_, source) in enumerate(clusters)},
    )
