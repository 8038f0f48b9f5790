"""A file's scan as the node's frame: it is sent through the node's reader as a message would be."""

import logging
from dataclasses import replace
from types import SimpleNamespace

import numpy as np

from pointmac_ros.completion.cluster import Cluster
from pointmac_ros.errors import InputError
from pointmac_ros.files.placement import Placement
from pointmac_ros.files.scan import Scan
from pointmac_ros.geometry.thinning import spread_out
from pointmac_ros.messages.detections import Warn
from pointmac_ros.messages.inputs import Reader
from pointmac_ros.messages.pointcloud2 import fill_cloud
from pointmac_ros.pipeline.clustering import support_labels, valid_points
from pointmac_ros.pipeline.frame import Frame
from pointmac_ros.pipeline.settings import Settings

log = logging.getLogger(__name__)

_INPUTS = ("labels", "colours", "raw")
_HEADER = SimpleNamespace(frame_id="", stamp=SimpleNamespace(sec=0, nanosec=0))


def frame_from(scan: Scan, unit: float, given: Placement, settings: Settings, warn: Warn) -> Frame:
    """In metres, of which the file's unit is `unit`. What is `given` overrides the file's hints."""
    if settings.input not in _INPUTS:
        raise InputError(
            f"the input {settings.input} needs a bag; a file is {' or '.join(_INPUTS)}"
        )
    if "label" in (scan.records.dtype.names or ()) and settings.input == "labels":
        labels = scan.records["label"]
        if labels.size and np.isnan(labels).all():
            raise InputError("its label field is empty; remove it, or give --raw")
    records, cloud = scan.records.copy(), SimpleNamespace()
    for axis in "xyz":
        records[axis] *= unit
    fill_cloud(cloud, records, SimpleNamespace)
    del records
    sensor = scan.sensor_origin if given.sensor is None else given.sensor
    placement = Placement(
        scan.up if given.up is None else given.up,
        None if sensor is None or given.sensor_is_unknown else sensor * unit,
        given.sensor_is_unknown,
    )

    def no_transform(name: str) -> None:
        warn(f"a file has no transform from {name!r}, so what needs it is skipped")

    # A robot's parameters name frames that mean nothing here.
    settings = replace(settings, gravity_frame="", sensor_frame="", fixed_frame="")
    settings, lookup = placement.applied_to(settings, no_transform)
    frame = Reader(settings, _HEADER, lookup, warn).read([cloud])
    if scan.support is None or frame.support is not None:
        return frame
    plane = Cluster([], support_plane=scan.support * [1, 1, 1, unit]).support_plane
    return replace(frame, support=plane)


def table_labels(frame: Frame) -> list[int]:
    """The labels in the scene's main plane, if the others stand over it.

    With no table in the file, that plane is the face of some flat object.
    """
    points, labels = valid_points(frame)
    if labels is None or frame.sources is not None or not (flat := support_labels(frame)):
        return []
    on = np.isin(labels, flat)
    table, rest = spread_out(points[on], 4096), spread_out(points[~on], 4096)
    axes = np.linalg.svd(table - table.mean(0), full_matrices=False)[2][:2].T
    over = (rest @ axes >= (table @ axes).min(0)) & (rest @ axes <= (table @ axes).max(0))
    if over.all(1).mean() < 0.25:
        return []
    log.info("Taking labels %s as the table or floor; --ignore-labels overrides that", flat)
    return flat
