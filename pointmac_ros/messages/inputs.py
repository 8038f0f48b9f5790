"""Each kind of input: from one frame's messages to labelled points."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pointmac_ros.errors import InputError
from pointmac_ros.messages.detections import Warn, boxes_of, clusters_of, outlines_of
from pointmac_ros.messages.hints import Lookup, doubt_about_units, with_hints
from pointmac_ros.messages.images import camera_of, metres_of, view_depth, view_mask
from pointmac_ros.messages.pointcloud2 import view_cloud
from pointmac_ros.messages.records import COLOUR_FIELDS, colours_of, frame_of, vectors
from pointmac_ros.pipeline.frame import BACKGROUND, Frame, Source
from pointmac_ros.pipeline.segmentation.images import back_project, fitted
from pointmac_ros.pipeline.segmentation.labelling import by_boxes, by_colour, check_count, joined
from pointmac_ros.pipeline.segmentation.raw import segment
from pointmac_ros.pipeline.settings import Settings


@dataclass(frozen=True)
class Reader:
    """Each method reads the input of its name, from messages in the order of `INPUTS`."""

    settings: Settings
    header: Any
    lookup: Lookup
    warn: Warn

    def read(self, messages: Sequence[Any]) -> Frame:
        method: Callable[..., Frame] = getattr(self, self.settings.input)
        with np.errstate(invalid="ignore"):  # drivers send signalling NaNs
            return method(*messages)

    def labels(self, cloud: Any) -> Frame:
        return self._placed(frame_of(view_cloud(cloud)))

    def colours(self, cloud: Any) -> Frame:
        records = view_cloud(cloud, ("x", "y", "z", *COLOUR_FIELDS))
        return by_colour(self._placed(Frame(vectors(records))), colours_of(records), self.settings)

    def cluster_clouds(self, *clouds: Any) -> Frame:
        return self._placed(joined([(vectors(view_cloud(cloud)), Source()) for cloud in clouds]))

    def autoware(self, objects: Any) -> Frame:
        return self._placed(joined(clusters_of(objects, self.warn)))

    def depth_mask(self, image: Any, mask: Any, info: Any) -> Frame:
        depth = metres_of(view_depth(image))
        labels = fitted(view_mask(mask), depth.shape, self.settings.resize_masks)
        values = np.unique(labels).tolist()
        check_count(len(values) - 1)
        ignored = {0, BACKGROUND, *self.settings.ignore_labels}
        sources = {value: Source(value) for value in values if value not in ignored}
        frame = back_project(depth, labels, camera_of(info, depth.shape))
        return self._placed(replace(frame, sources=sources))

    def depth_yolo(self, image: Any, detections: Any, info: Any) -> Frame:
        depth = metres_of(view_depth(image))
        labels, sources = outlines_of(
            detections, depth.shape, self.settings.resize_masks, self.warn
        )
        frame = back_project(depth, labels, camera_of(info, depth.shape))
        return self._placed(replace(frame, sources=sources))

    def boxes(self, cloud: Any, detections: Any) -> Frame:
        name = detections.header.frame_id or self.header.frame_id
        if (pose := self.lookup(name)) is None:
            raise InputError(f"its boxes are in {name!r}, from which there is no transform")
        found = [(box.moved(pose), source) for box, source in boxes_of(detections, self.warn)]
        return by_boxes(self._placed(Frame(vectors(view_cloud(cloud)))), found, self.settings)

    def raw(self, cloud: Any) -> Frame:
        return segment(self._placed(Frame(vectors(view_cloud(cloud)))), self.settings)

    def _placed(self, frame: Frame) -> Frame:
        frame = with_hints(frame, self.header, self.settings, self.lookup)
        if doubt := doubt_about_units(frame):
            self.warn(doubt)
        return frame
