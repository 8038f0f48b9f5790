"""Packages that only offline work needs. They are imported on use, so the node runs without."""

import importlib
from typing import Any

from pointmac_ros.errors import InputError, one_line


def import_optional(module: str, purpose: str, extra: str) -> Any:
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise InputError(
            f"{purpose} needs {module} ({one_line(error)}); "
            f"run `pip install '.[{extra}]'` in the project's folder, or `make setup`"
        ) from error


def import_open3d(purpose: str) -> Any:
    return import_optional("open3d", purpose, "tools")
