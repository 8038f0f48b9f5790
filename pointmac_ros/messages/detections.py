"""What detectors say: vision_msgs boxes, yolo_ros outlines and Autoware's clusters."""

from typing import Any

import numpy as np

from pointmac_ros.errors import InputError, input_log
from pointmac_ros.formats.records import vectors
from pointmac_ros.geometry.arrays import Floats, Ints
from pointmac_ros.geometry.boxes import Box
from pointmac_ros.messages.geometry import pose_of, vector_of
from pointmac_ros.messages.pointcloud2 import view_cloud
from pointmac_ros.pipeline.frame import Source, check_count
from pointmac_ros.pipeline.segmentation.masks import check_size, painted

_AUTOWARE_CLASSES = dict(
    enumerate(
        [
            *("unknown", "car", "truck", "bus", "trailer", "motorcycle", "bicycle", "pedestrian"),
            *("animal", "hazard", "over_drivable", "under_drivable"),
        ]
    )
)
_FARTHEST_PIXEL = 1e6


def boxes_of(message: Any) -> list[tuple[Box, Source]]:
    check_count(len(message.detections))
    found = []
    for index, detection in enumerate(message.detections):
        centre, size = detection.bbox.center, vector_of(detection.bbox.size)
        with np.errstate(invalid="ignore"):
            pose = pose_of(centre.position, centre.orientation)
        if not np.isfinite([*pose.rotation, pose.translation, size]).all() or size.min() <= 0:
            input_log.warning(f"left out detection {index}: its box is not finite, or has no size")
            continue
        guesses = [
            (result.hypothesis.score, result.hypothesis.class_id) for result in detection.results
        ]
        score, name = max(guesses, default=(-1.0, ""))
        found.append(
            (Box(pose.translation, pose.rotation, size), Source(None, detection.id, name, score))
        )
    return found


def outlines_of(
    message: Any, shape: tuple[int, ...], may_resize: bool
) -> tuple[Ints, dict[int, Source]]:
    """A mask of the given shape, and who each of its values is."""
    check_count(len(message.detections))
    outlines, sources = [], {}
    for index, detection in enumerate(message.detections):
        mask = detection.mask
        outline = np.array([(point.x, point.y) for point in mask.data]).reshape(-1, 2)
        if len(outline) < 3 or not (np.abs(outline) < _FARTHEST_PIXEL).all():
            input_log.warning(
                f"left out detection {index}: it has no outline; is YOLO's a segmentation model?"
            )
            outlines.append(outline[:0])
            continue
        check_size((mask.height, mask.width), shape, may_resize)
        outlines.append((outline + 0.5) * [shape[1] / mask.width, shape[0] / mask.height] - 0.5)
        sources[index] = Source(None, detection.id, detection.class_name, detection.score)
    return painted(outlines, shape), sources


def clusters_of(message: Any) -> list[tuple[Floats, Source]]:
    check_count(len(message.feature_objects))
    found = []
    for index, item in enumerate(message.feature_objects):
        try:
            points = vectors(view_cloud(item.feature.cluster))
        except InputError as error:
            input_log.warning(f"left out cluster {index}: {error}")
            continue
        guesses = [(guess.probability, guess.label) for guess in item.object.classification]
        score, label = max(guesses, default=(-1.0, None))
        name = "" if label is None else _AUTOWARE_CLASSES.get(label, str(label))
        found.append((points, Source(None, "", name, score)))
    return found
