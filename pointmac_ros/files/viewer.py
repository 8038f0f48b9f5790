"""A completed scene in Open3D's window."""

import os
import sys

import numpy as np
import open3d
from matplotlib.colors import to_rgb

from pointmac_ros.errors import InputError
from pointmac_ros.files.picture import INFERRED, MEASURED, PAPER, view_axes
from pointmac_ros.formats.records import Records, vectors
from pointmac_ros.geometry.arrays import Floats


def require_display() -> None:
    if sys.platform == "linux" and not any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY"))):
        raise InputError("--show needs a display, and there is none; --picture needs none")


def show(records: Records, sensor: Floats, up: Floats) -> None:
    """Returns when the window is closed."""
    points, as_open3d = vectors(records), open3d.utility.Vector3dVector
    cloud = open3d.geometry.PointCloud(as_open3d(points - points.mean(0)))  # OpenGL has floats
    observed = records["observed"].astype(bool)[:, None]
    cloud.colors = as_open3d(np.where(observed, to_rgb(MEASURED), to_rgb(INFERRED)))
    window = open3d.visualization.Visualizer()
    if not window.create_window("pointmac_ros: measured in blue, inferred in orange", 1280, 800):
        raise InputError("Open3D could not open a window with OpenGL; --picture needs none")
    try:
        window.add_geometry(cloud)
        window.get_render_option().background_color = to_rgb(PAPER)
        window.get_view_control().set_front(view_axes(points.mean(0) - sensor, up)[:, 2])
        window.get_view_control().set_up(up)
        window.run()
    finally:
        window.destroy_window()
