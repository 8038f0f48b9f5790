"""A frame going in, and its objects coming out."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import numpy.typing as npt

from pointmac_ros.completion.cluster import (
    FARTHEST,
    Cluster,
    checked_direction,
    checked_hint,
    checked_numbers,
)
from pointmac_ros.completion.result import Completion
from pointmac_ros.errors import InputError, input_log
from pointmac_ros.geometry.arrays import Floats, Ints, packed
from pointmac_ros.geometry.clouds import within_reach
from pointmac_ros.geometry.depth_image import DepthImage
from pointmac_ros.geometry.free_space import CubeMap, FreeSpaceMap
from pointmac_ros.geometry.poses import Pose
from pointmac_ros.geometry.sampling import subsample_indices
from pointmac_ros.pipeline.cameras import (
    Lens,
    checked_camera,
    checked_depth,
    checked_labels,
    rectifier_for,
)

if TYPE_CHECKING:
    from pointmac_ros.pipeline.tracking.track import Track

BACKGROUND = -1
MOST_OBJECTS = 1000

_JUMP_BACK = 0.25  # seconds


def jumped_back(previous: float, stamp: float) -> bool:
    """Whether time has started again, as when a bag loops. Stamps may be a little out of order."""
    return stamp < previous - _JUMP_BACK


def check_count(count: int, noun: str = "objects") -> None:
    if count > MOST_OBJECTS:
        raise InputError(f"it has {count} {noun}, and the limit is {MOST_OBJECTS}")


@dataclass(frozen=True)
class Source:
    """What the segmenter said about an object."""

    label: int | None = None
    id: str = ""
    class_name: str = ""
    score: float = -1.0
    """Negative if it gave none."""


@dataclass(frozen=True, eq=False)
class Frame:
    """What a sensor measured at one moment. Make one with `from_depth` or `from_cloud`.

    Lengths are metres, and everything is in the coordinates of the measurements.
    """

    data: DepthImage | Floats
    """An image, or valid points (N, 3)."""

    labels: Ints | None = None
    """int64, one for each pixel or point. None if the frame is yet to be segmented."""

    background: int = BACKGROUND
    sources: Mapping[int, Source] | None = None
    """By label, the objects. Without it, all labels are objects but those ignored."""

    sensor_origin: Floats | None = field(default_factory=lambda: np.zeros(3))
    sensor_is_assumed: bool = True
    """Whether `sensor_origin` is only the origin of the coordinates."""

    up: Floats | None = None
    support: Floats | None = None
    """The table or ground, if it is known already."""

    name: str = ""
    """Of the coordinate frame."""

    stamp: float | None = None
    """Seconds."""

    to_fixed: Pose | None = None
    to_workspace: Pose | None = field(default_factory=Pose)
    """Without it nothing is cropped, so no obstacle vanishes for want of a transform."""

    links: Mapping[str, Pose] = field(default_factory=dict)
    """From each frame that `robot_shapes` names to this one."""
    non_finite: int = 0
    """How many points were left out for holding NaN or Inf."""

    @classmethod
    def from_depth(
        cls,
        depth: npt.ArrayLike,
        K: npt.ArrayLike,
        labels: npt.ArrayLike | None = None,
        *,
        up: npt.ArrayLike | None = None,
        pose: npt.ArrayLike | None = None,
        stamp: float | None = None,
        links: Mapping[str, npt.ArrayLike] | None = None,
    ) -> "Frame":
        """A rectified depth image. Results and `up` are in its optical frame.

        Args:
            depth: (H, W): floats in metres, or `uint16` in millimetres.
            K: (3, 3) intrinsics.
            labels: (H, W) with 0 for the background, or boolean masks (N, H, W), which get the
                labels 1 to N. None: find the table, and what stands on it.
            up: (3,), against gravity.
            pose: (4, 4), from the optical frame to a frame in which still things stay still.
            stamp: Seconds. None: the time at which the frame is completed.
            links: (4, 4) for each frame that `robot_shapes` names, from it to the optical frame.

        Raises:
            InputError: The arguments are malformed, or do not fit together.
        """
        pixels = checked_depth(depth)
        lens = Lens(checked_camera(K, pixels.shape))
        mask = None if labels is None else checked_labels(labels, pixels.shape)
        return replace(cls.through(lens, pixels, mask), **_hints(up, pose, stamp, links))

    @classmethod
    def from_cloud(
        cls,
        points: npt.ArrayLike,
        labels: npt.ArrayLike | None = None,
        *,
        sensor_origin: npt.ArrayLike | None = None,
        up: npt.ArrayLike | None = None,
        pose: npt.ArrayLike | None = None,
        stamp: float | None = None,
        links: Mapping[str, npt.ArrayLike] | None = None,
    ) -> "Frame":
        """Points (N, 3), with labels (N,) or masks (objects, N). The rest is as for `from_depth`.

        Without `sensor_origin`, the sensor is taken to be at the origin.
        """
        cloud = Cluster(points).points
        mask = None if labels is None else checked_labels(labels, cloud.shape[:1])
        if mask is not None and (mask == -1).any() and (mask == 0).any():
            input_log.warning(
                "labels -1 and 0 both mean the background; if 0 is an object, as from DBSCAN, "
                "pass labels + 1"
            )
        frame = replace(cls.of_points(cloud, mask), background=0, **_hints(up, pose, stamp, links))
        if sensor_origin is None:
            return frame
        return frame.seen_from(checked_hint("sensor_origin", sensor_origin, (3,)))

    @classmethod
    def through(
        cls, lens: Lens, depth: npt.NDArray[Any], labels: Ints | None, background: int = 0
    ) -> "Frame":
        """Checked images of one size, from a lens that may distort."""
        camera = lens.camera
        if rectifier := rectifier_for(lens, depth.shape):
            camera, depth = rectifier.camera, rectifier.apply(depth, 0)
            labels = None if labels is None else rectifier.apply(labels, background)
        labels = None if labels is None else packed(labels, np.int64)
        return cls(DepthImage(depth, camera), labels, background, sensor_is_assumed=False)

    @classmethod
    def of_points(
        cls, points: Floats, labels: Ints | None = None, sources: Mapping[int, Source] | None = None
    ) -> "Frame":
        """Less NaN, Inf, and the zeros with which drivers mark a missing return."""
        non_finite = 0
        if not (valid := within_reach(points, 0, FARTHEST)).all():
            non_finite = int(np.count_nonzero(~within_reach(points, -1, np.inf)))
            points, labels = (
                points.compress(valid, axis=0),
                None if labels is None else labels[valid],
            )
        labels = None if labels is None else packed(labels, np.int64)
        return cls(packed(points), labels, sources=sources, non_finite=non_finite)

    def seen_from(self, sensor_origin: Floats | None) -> "Frame":
        return replace(self, sensor_origin=sensor_origin, sensor_is_assumed=False)

    def as_one_object(self) -> "Frame":
        return self.labelled(np.ones(len(self.points), np.int64), {1: Source()})

    def labelled(self, labels: Ints, sources: Mapping[int, Source]) -> "Frame":
        """With a label for each of `points`, and -1 for the background."""
        if isinstance(image := self.data, DepthImage):
            labels, of_points = np.full(image.depth.shape, BACKGROUND, np.int64), labels
            labels.ravel()[image.measured()] = of_points
        return replace(self, labels=labels, background=BACKGROUND, sources=sources)

    @cached_property
    def points(self) -> Floats:
        """(N, 3). For an image, this is all the work that `Pipeline` avoids."""
        data = self.data
        return data.points(data.measured()) if isinstance(data, DepthImage) else data

    @cached_property
    def free_space(self) -> FreeSpaceMap | None:
        if isinstance(self.data, DepthImage):
            return self.data
        return None if self.sensor_origin is None else CubeMap(self.data, self.sensor_origin)

    @property
    def size(self) -> int:
        """The number of pixels or points."""
        return self.data.depth.size if isinstance(self.data, DepthImage) else len(self.data)

    def sample(self, count: int) -> tuple[Floats, Ints]:
        """At most so many points from all over the frame, and their flat indices."""
        indices = subsample_indices(self.size, count)
        if not isinstance(self.data, DepthImage):
            return self.data.take(indices, axis=0), indices
        indices = indices[self.data.depth.ravel()[indices] > 0]
        return self.data.points(indices), indices


class Velocity(NamedTuple):
    linear: Floats
    """(3,), in metres a second."""

    variance: float
    """Along any axis."""


class Part(NamedTuple):
    """The known part that an object was recognised as."""

    name: str
    pose: Floats
    """(4, 4), from the part's own coordinates to the frame's."""

    score: float
    """From 0.5 to 1: how likely it is to be that part, as calibrated in simulation."""


@dataclass(eq=False)
class FrameObject:
    """One object of a frame. `Pipeline.complete` fills it in, stage by stage."""

    source: Source
    cluster: Cluster
    """What this frame measured of it."""

    id: int = 0
    """Lasts across frames. Without tracking, it is the label."""

    completion: Completion = field(init=False, repr=False)
    velocity: Velocity | None = None
    part: Part | None = None
    views: int = 1
    """How many the completion was made from."""

    track: "Track | None" = field(default=None, repr=False)

    @property
    def label(self) -> int | None:
        """The segmenter's, if it gave one."""
        return self.source.label

    @property
    def is_answered(self) -> bool:
        return hasattr(self, "completion")


def _hints(
    up: npt.ArrayLike | None,
    pose: npt.ArrayLike | None,
    stamp: float | None,
    links: Mapping[str, npt.ArrayLike] | None,
) -> dict[str, Any]:
    if stamp is not None:
        seconds = checked_numbers("stamp", stamp)
        if seconds.size != 1 or not np.isfinite(seconds).all():
            raise InputError(f"stamp must be a finite number of seconds, not {stamp}")
        stamp = seconds.item()
    if not isinstance(links, Mapping | None):
        raise InputError("links must map each link's name to its pose")
    return {
        "up": None if up is None else checked_direction("up", up, 3),
        "to_fixed": None if pose is None else _rigid("pose", pose),
        "stamp": stamp,
        "links": {name: _rigid(f"links[{name!r}]", link) for name, link in (links or {}).items()},
    }


def _rigid(name: str, value: npt.ArrayLike) -> Pose:
    pose = Pose.from_matrix(matrix := checked_hint(name, value, (4, 4)))
    turns = np.allclose(pose.rotation.T @ pose.rotation, np.eye(3), atol=1e-3)
    if not (turns and np.linalg.det(pose.rotation) > 0 and np.allclose(matrix[3], [0, 0, 0, 1])):
        raise InputError(f"{name} must be a rotation and a translation, with a last row 0 0 0 1")
    return pose
