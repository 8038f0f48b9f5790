"""One shot of the stage as each kind of input would carry it: plain objects with its attributes."""

from types import SimpleNamespace as Bag

import numpy as np
from scipy.spatial import ConvexHull
from stage import CAMERA, HEIGHT, WIDTH

from pointmac_ros.geometry.poses import quaternion_of
from pointmac_ros.messages.inputs import Reader
from pointmac_ros.messages.pointcloud2 import fill_cloud
from pointmac_ros.messages.records import labelled_records
from pointmac_ros.messages.transforms import Lookup, NoTransformError, Transforms
from pointmac_ros.pipeline.frame import Frame

CLASSES = {1: "can", 2: "carton"}


def header(frame_id="camera", seconds=1.0):
    return Bag(frame_id=frame_id, stamp=Bag(sec=int(seconds), nanosec=round(seconds % 1 * 1e9)))


def cloud(points, labels=None, field="label", **where):
    message, records = Bag(header=header(**where)), labelled_records(Frame(points, labels))
    records.dtype.names = ("x", "y", "z", field)[: len(records.dtype)]
    fill_cloud(message, records, Bag)
    if field == "rgb":
        message.fields[3].datatype = 7  # as PCL declares it
    return message


def image(pixels, encoding, padding=0):
    rows = np.pad(pixels.view(np.uint8), [(0, 0), (0, padding)])
    size = {"height": len(pixels), "width": pixels.shape[1], "step": rows.shape[1]}
    big = pixels.dtype.byteorder == ">"
    return Bag(header=header(), encoding=encoding, is_bigendian=big, data=rows.tobytes(), **size)


def camera_info(**changes):
    fx, fy, cx, cy = CAMERA
    info = {"k": [fx, 0, cx, 0, fy, cy, 0, 0, 1], "p": [0.0] * 12, "binning_x": 0, "binning_y": 0}
    info |= {
        "d": [0.0] * 5,
        "distortion_model": "plumb_bob",
        "height": HEIGHT,
        "width": WIDTH,
        "roi": Bag(x_offset=0, y_offset=0, height=0, width=0),
    }
    return Bag(header=header(), **info | changes)


def vector(values):
    return Bag(**dict(zip("xyzw", map(float, values), strict=False)))


def outlines(mask):
    found = []
    for label, name in CLASSES.items():
        pixels = np.argwhere(mask == label)[:, ::-1]
        edge = pixels[ConvexHull(pixels).vertices]
        edge = edge + 0.02 * np.sign(edge - pixels.mean(0))
        outline = Bag(height=len(mask), width=mask.shape[1], data=list(map(vector, edge)))
        found.append(Bag(id=f"t{label}", class_name=name, score=0.4 * label, mask=outline))
    return Bag(header=header(), detections=found)


def boxes(shapes):
    found = []
    for (label, name), shape in zip(CLASSES.items(), shapes, strict=True):
        middle = shape.vertices.min(0) + shape.extent / 2
        centre = Bag(position=vector(middle), orientation=vector(quaternion_of(np.eye(3))))
        guesses = [
            Bag(hypothesis=Bag(class_id=n, score=s)) for n, s in [("x", 0.1), (name, 0.4 * label)]
        ]
        found.append(
            Bag(id=f"t{label}", results=guesses, bbox=Bag(center=centre, size=vector(shape.extent)))
        )
    return Bag(header=header("world"), detections=found)


def feeds(shot, shapes):
    """By input: the messages of one frame."""
    frame = shot.cloud()
    points, labels = frame.points, frame.labels
    parts = [cloud(points[labels == label]) for label in CLASSES]
    depth = image(shot.depth.astype("f4"), "32FC1")
    car = Bag(classification=[Bag(label=1, probability=0.5)])
    objects = [Bag(object=car, feature=Bag(cluster=part)) for part in parts]
    return {
        "labels": [cloud(points, labels)],
        "colours": [cloud(points, np.where(labels, 0xFFC01020, 0xFF000000), "rgb")],
        "cluster_clouds": parts,
        "autoware": [Bag(header=header(), feature_objects=objects)],
        "depth_mask": [depth, image(shot.mask.astype("u1"), "mono8"), camera_info()],
        "depth_yolo": [depth, outlines(shot.mask), camera_info()],
        "boxes": [cloud(points), boxes(shapes)],
        "raw": [cloud(points)],
    }


class Known(Transforms):
    """Transforms that never change."""

    def __init__(self, **poses):
        self.poses = poses

    def find(self, source, header, wait):
        if source not in self.poses:
            raise NoTransformError("it is not known")
        return self.poses[source]

    def forget(self):
        pass


def read(settings, messages, topic="", **poses):
    return Reader(settings, Lookup(Known(**poses), messages[0].header), topic).read(messages)
