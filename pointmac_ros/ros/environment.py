"""Loading ROS, our generated messages and optional packages, or saying why that fails."""

import ctypes
import importlib
import sys
from pathlib import Path
from typing import Any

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


def require(module: str, chosen: str) -> Any:
    """A module that matters only to those who have `chosen` what needs it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        package = module.partition(".")[0]
        raise InputError(f"{chosen} needs the package {package} ({one_line(error)})") from error


def message_class(name: str, chosen: str) -> Any:
    """From a name such as sensor_msgs/msg/Image."""
    package, _, kind = name.split("/")
    return getattr(require(f"{package}.msg", chosen), kind)
