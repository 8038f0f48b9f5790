"""Packages that matter only to those who choose the adapter that needs them."""

import importlib
from typing import Any

from pointmac_ros.errors import InputError, one_line


def require(module: str, chosen: str) -> Any:
    try:
        return importlib.import_module(module)
    except ImportError as error:
        package = module.partition(".")[0]
        raise InputError(f"{chosen} needs the package {package} ({one_line(error)})") from error
