"""Making sure that ROS and our generated messages can be loaded, or saying why not."""

import ctypes
import importlib
import sys
from pathlib import Path

from pointmac_ros.errors import InputError, one_line


def require_ros() -> None:
    try:
        importlib.import_module("rclpy")
    except ImportError as error:
        raise InputError(
            f"{sys.executable} cannot import ROS 2 ({one_line(error)}); "
            "source ROS, or run `make setup`"
        ) from error
    # ROS opens type support by file name alone, so it finds what pip put in a virtual environment
    # only if that is loaded already, or the environment's local_setup script has been sourced.
    for library in sorted(Path(sys.prefix, "lib").glob("libpointmac_ros__*.so")):
        ctypes.CDLL(str(library))
    try:
        importlib.import_module("pointmac_ros.msg")
    except ImportError as error:
        raise InputError(
            f"pointmac_ros was installed without its messages ({one_line(error)}); "
            "install it again with ROS sourced, and not as an editable install"
        ) from error
