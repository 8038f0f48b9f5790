"""A benchmark's PCD file as a frame."""

from dataclasses import replace
from pathlib import Path

from pointmac_ros.files.reading import read_scan
from pointmac_ros.files.scan import naming
from pointmac_ros.messages.records import frame_of
from pointmac_ros.pipeline.frame import Frame


def read_pcd(path: Path) -> Frame:
    """Its points and labels. A viewpoint other than the default is where the sensor was."""
    scan = read_scan(path, suffix=".pcd")
    with naming(path):
        return replace(frame_of(scan.records), sensor_origin=scan.sensor_origin)
