"""The node's parameters as ROS takes them, from a file and from `name:=value`, without ROS."""

import logging
from collections.abc import Iterator
from dataclasses import fields
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, YAMLError

from pointmac_ros.errors import InputError, one_line
from pointmac_ros.pipeline.settings import Settings, unknown_parameter

log = logging.getLogger(__name__)

_DEFAULTS = {setting.name: setting.default for setting in fields(Settings)}
_MOST_BYTES, _MOST_NAMESPACES = 2**20, 4


def parameters_in(path: Path, node: str) -> dict[str, Any]:
    """Those under `/**` or the node's name, in any namespace. It may hold other nodes' too."""
    if not path.is_file() or path.stat().st_size > _MOST_BYTES:
        raise InputError(f"{path} is not a parameter file of at most {_MOST_BYTES} bytes")
    sections = list(_sections(parsed_yaml(path.read_bytes(), path), node, _MOST_NAMESPACES))
    if not sections:
        raise InputError(f"{path} has no ros__parameters under /** or {node}")
    values = {str(name): value for section in sections for name, value in section.items()}
    for name in sorted(values.keys() - _DEFAULTS.keys() - {"use_sim_time"}):
        log.warning("%s: ignoring it, as %s", path, unknown_parameter(name))
    return {name: value for name, value in values.items() if name in _DEFAULTS}


def parameter_of(assignment: str) -> tuple[str, Any]:
    name, sign, text = assignment.partition("=")
    name = name.removesuffix(":").strip()
    if not sign:
        raise InputError(f"a parameter is given as name:=value, not {assignment!r}")
    if name not in _DEFAULTS:
        raise InputError(unknown_parameter(name))
    return name, text.strip("'\"") if isinstance(_DEFAULTS[name], str) else parsed_yaml(text, name)


def _sections(tree: Any, node: str, depth: int) -> Iterator[dict[Any, Any]]:
    for key, branch in tree.items() if isinstance(tree, dict) and depth else ():
        if not isinstance(branch, dict) or not isinstance(
            own := branch.get("ros__parameters"), dict
        ):
            yield from _sections(branch, node, depth - 1)
        elif fnmatch(node.rpartition("/")[2], str(key).rpartition("/")[2]):
            yield own


def parsed_yaml(text: str | bytes, source: object) -> Any:
    try:
        return YAML(typ="safe").load(text)
    except (YAMLError, ValueError, TypeError, RecursionError) as error:
        raise InputError(f"{source} is not valid YAML: {one_line(error)}") from error
