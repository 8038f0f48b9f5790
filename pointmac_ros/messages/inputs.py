"""Each kind of input: its message types, and how one frame's messages become a `Frame`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pointmac_ros.errors import InputError, input_log
from pointmac_ros.formats.records import COLOUR_FIELDS, vectors
from pointmac_ros.geometry.arrays import Ints, lengths
from pointmac_ros.messages.detections import boxes_of, clusters_of, outlines_of
from pointmac_ros.messages.images import check_image, depth_of, labels_in, lens_of
from pointmac_ros.messages.pointcloud2 import view_cloud
from pointmac_ros.messages.records import frame_of
from pointmac_ros.messages.transforms import Lookup, with_transforms
from pointmac_ros.pipeline.cameras import is_rectified
from pointmac_ros.pipeline.frame import BACKGROUND, Frame, Source
from pointmac_ros.pipeline.plausibility import is_in_body_frame
from pointmac_ros.pipeline.segmentation.labelling import by_boxes, joined
from pointmac_ros.pipeline.segmentation.masks import fitted
from pointmac_ros.pipeline.settings import Settings

_CLOUD, _IMAGE = "sensor_msgs/msg/PointCloud2", "sensor_msgs/msg/Image"
_TYPES = {"depth": _IMAGE, "mask": _IMAGE, "camera_info": "sensor_msgs/msg/CameraInfo"}
_FOREIGN_TYPES = {
    ("autoware", "clusters"): "tier4_perception_msgs/msg/DetectedObjectsWithFeature",
    ("depth_yolo", "detections"): "yolo_msgs/msg/DetectionArray",
    ("boxes", "detections"): "vision_msgs/msg/Detection3DArray",
}
_SAME_PLACE, _SAME_TURN = 0.001, 0.002  # metres and radians


def type_name(input: str, role: str, topic: str = "") -> str:
    """image_transport names a compressed topic after its method."""
    if role in ("depth", "mask") and topic.endswith(("/compressedDepth", "/compressed")):
        return "sensor_msgs/msg/CompressedImage"
    return _FOREIGN_TYPES.get((input, role)) or _TYPES.get(role, _CLOUD)


def check_message(input: str, role: str, message: Any) -> None:
    """Raises `InputError` if it contradicts itself. It takes constant time."""
    if message.header.stamp.sec < 0:
        raise InputError("its stamp is negative")
    if (kind := type_name(input, role)) == _CLOUD:
        view_cloud(message)
    elif kind == _IMAGE:
        check_image(message, role)


@dataclass(frozen=True)
class Reader:
    """Each method reads the input of its name, from messages in the order of `INPUTS`."""

    settings: Settings
    lookup: Lookup
    topic: str = ""
    """The first message's."""
    override: Callable[[Frame], Frame] = lambda frame: frame
    """Puts what the user said in place of what the transforms say."""

    def read(self, messages: Sequence[Any]) -> Frame:
        method: Callable[..., Frame] = getattr(self, self.settings.input)
        with np.errstate(invalid="ignore"):  # drivers send signalling NaNs
            return method(*messages)

    def labels(self, cloud: Any) -> Frame:
        return self._placed(frame_of(view_cloud(cloud), self.settings))

    raw = labels

    def colours(self, cloud: Any) -> Frame:
        return self._placed(frame_of(view_cloud(cloud, (*"xyz", *COLOUR_FIELDS)), self.settings))

    def cluster_clouds(self, *clouds: Any) -> Frame:
        return self._placed(joined([(vectors(view_cloud(cloud)), Source()) for cloud in clouds]))

    def autoware(self, objects: Any) -> Frame:
        return self._placed(joined(clusters_of(objects)))

    def depth_mask(self, image: Any, mask: Any, info: Any) -> Frame:
        self._require_aligned("the mask", mask.header)
        depth = depth_of(image)
        labels = fitted(labels_in(mask), depth.shape, self.settings.resize_masks)
        return self._image_frame(depth, labels, 0, info)

    def depth_yolo(self, image: Any, detections: Any, info: Any) -> Frame:
        self._require_aligned("the detections' image", detections.header)
        depth = depth_of(image)
        labels, sources = outlines_of(detections, depth.shape, self.settings.resize_masks)
        return replace(self._image_frame(depth, labels, BACKGROUND, info), sources=sources)

    def boxes(self, cloud: Any, detections: Any) -> Frame:
        name = detections.header.frame_id or cloud.header.frame_id
        if (pose := self.lookup(name)) is None:
            raise InputError(f"its boxes are in {name!r}, from which there is no transform")
        found = [(box.moved(pose), source) for box, source in boxes_of(detections)]
        frame = self._placed(Frame.of_points(vectors(view_cloud(cloud))))
        return by_boxes(frame, found, self.settings)

    def _placed(self, frame: Frame) -> Frame:
        return self.override(with_transforms(frame, self.settings, self.lookup))

    def _image_frame(self, depth: Any, labels: Ints, background: int, info: Any) -> Frame:
        self._require_aligned("camera_info", info.header)
        lens = lens_of(info, depth.shape, is_rectified(self.settings, self.topic))
        frame = self._placed(Frame.through(lens, depth, labels, background))
        if not is_in_body_frame(frame):
            return frame
        input_log.warning(
            f"the depth's frame {frame.name!r} does not look optical (z forward, y down), so tf "
            "misplaces the objects; stamp the images with the camera's optical frame"
        )
        return replace(frame, up=None)

    def _require_aligned(self, what: str, header: Any) -> None:
        """Two names may be one place. `resize_masks` is the user's word that they are."""
        name, own = header.frame_id, self.lookup.header.frame_id
        if name.lstrip("/") in ("", own.lstrip("/")) or not own or self.settings.resize_masks:
            return
        problem = (
            f"{what} is in the frame {name!r}, but the depth is in {own!r}; use depth that is "
            "aligned to the segmented image, with its camera_info, or set resize_masks if it is"
        )
        if (pose := self.lookup.if_known(name)) is None:
            input_log.warning(problem)
        elif (
            lengths(pose.translation) > _SAME_PLACE
            or np.abs(pose.rotation - np.eye(3)).max() > _SAME_TURN
        ):
            raise InputError(problem)
