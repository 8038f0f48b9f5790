"""Complete a depth image, a cloud file, a folder of clouds or a ROS 2 bag, with no ROS."""

import argparse
import re
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pointmac_ros.cli.options import at_least
from pointmac_ros.errors import InputError
from pointmac_ros.formats.units import METRES_IN
from pointmac_ros.pipeline.settings import INPUTS

if TYPE_CHECKING:
    from pointmac_ros.files.job import Job

_SETTINGS = ("input", "cluster_gap", "support_clearance", "steps", "budget_ms", "device", "threads")
_AXES = {"x": (1.0, 0.0, 0.0), "y": (0.0, 1.0, 0.0), "z": (0.0, 0.0, 1.0)}
_OUTPUT_HELP = "a .pcd, .ply or .npz file; a new folder; or, for a bag, also a .mcap or .db3 file"
_PICTURE_HELP = "draw before and after; with no name, beside each output"
_IGNORE_HELP = "labels, beside -1, that are not objects (default: a file's table or floor)"
_CAMERA_HELP = "a ROS calibration YAML, a 3 x 3 matrix as text, or fx,fy,cx,cy"
_RAW_HELP = "an unsegmented scene: find the table or ground, and what stands on it"
_GAP_HELP = "minimum gap between two objects (default: 0.015; 0.5 for a LiDAR's sweep)"
_CLEARANCE_HELP = "points this near the table or ground belong to it (default: 0.01; 0.2)"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "Exits with 1 if nothing was written, and 3 if some files or frames failed."
    parser.add_argument("source", type=Path, metavar="IN", help="a file, a folder or a bag")
    add = parser.add_argument_group("output").add_argument
    add("-o", "--output", type=Path, required=True, metavar="OUT", help=_OUTPUT_HELP)
    add("--format", choices=("pcd", "ply", "npz"), help="of the clouds in a folder (default: pcd)")
    add("--meshes", action="store_true", help="write a PLY mesh for each object, beside its cloud")
    add("--picture", nargs="?", const=True, type=Path, metavar="PNG", help=_PICTURE_HELP)
    add("--show", action="store_true", help="open the result in Open3D's viewer")
    add("--name", default="pointmac", type=_node_name, help="of the node, for a bag's new topics")

    add_input_arguments(parser)


def add_input_arguments(parser: argparse.ArgumentParser) -> None:
    # Or argparse would take `--up -y` and `--sensor -1,0,2` for options. It has no public way.
    parser._negative_number_matcher = re.compile(r"-([xyzXYZ]$|\.?\d)")
    add = parser.add_argument_group("a depth image: 16-bit PNG in millimetres, or NPY").add_argument
    add("--camera", default="", metavar="FILE", help=_CAMERA_HELP)
    add("--mask", type=Path, help="an image with 0 for the background (default: find the table)")

    add = parser.add_argument_group("the scan").add_argument
    add("--units", choices=METRES_IN, help="of a file, and so of its output (default: m)")
    add("--up", type=_direction, help="an axis such as z or -y, or X,Y,Z")
    add("--sensor", type=_position, help="its position X,Y,Z in the input's units, or unknown")
    add("--columns", metavar="NAMES", help="a file's columns in order, as in id,x,y,z,label")
    add("--label-field", default="", metavar="NAME", help="the field that holds a file's labels")
    add("--ignore-labels", nargs="*", type=int, metavar="LABEL", help=_IGNORE_HELP)
    add("--raw", dest="input", action="store_const", const="raw", help=_RAW_HELP)
    add("--cluster-gap", type=float, metavar="METRES", help=_GAP_HELP)
    add("--support-clearance", type=float, metavar="METRES", help=_CLEARANCE_HELP)

    add = parser.add_argument_group("the node's parameters").add_argument
    add("--input", choices=INPUTS, help="what the segmenter sent (default: labels, or raw)")
    add("--topic", help="a bag's cloud or depth topic (default: the only one that fits)")
    add("--params-file", type=Path, metavar="YAML", help="as the node takes it, less budget_ms")
    add("-p", "--param", action="append", default=[], metavar="NAME:=VALUE", help="any parameter")
    add("--parts", type=Path, metavar="FOLDER", help="known parts, as meshes or clouds")
    add("--checkpoint", type=Path, help="default: the shipped weights")
    add("--steps", type=at_least(0), help="adaptation steps (default: only where they pay)")
    add("--budget-ms", type=float, help="for each frame (default: none)")
    add("--device", help="auto (the default), cpu, cuda or cuda:N")
    add("--threads", type=at_least(1), help="the most CPU threads to use")


def run(arguments: argparse.Namespace) -> int:
    if not arguments.source.exists():
        raise InputError(f"{arguments.source} does not exist")
    if arguments.source.name == "metadata.yaml":
        arguments.source = arguments.source.parent
    from tqdm.contrib.logging import logging_redirect_tqdm

    from pointmac_ros.cli.complete_run import Run

    with logging_redirect_tqdm():
        return Run(arguments, job_of(arguments)).complete()


def job_of(arguments: argparse.Namespace) -> "Job":
    import numpy as np

    from pointmac_ros.files.job import Job, Placement
    from pointmac_ros.formats.scan import Layout

    up, sensor = (
        np.array(vector) if vector else None for vector in (arguments.up, arguments.sensor)
    )
    columns = tuple(arguments.columns.split(",")) if arguments.columns else ()
    job = Job(
        _parameters(arguments),
        Placement(up, sensor, sensor_is_unknown=arguments.sensor == ()),
        Layout(columns, arguments.label_field),
        arguments.units,
        arguments.name,
        arguments.mask,
        arguments.camera,
    )
    job.settings()  # refuses a wrong one before any work
    return job


def _parameters(arguments: argparse.Namespace) -> dict[str, Any]:
    """Options override -p, which overrides the file."""
    from pointmac_ros.files.parameters import parameter_of, parameters_in

    given: dict[str, Any] = {}
    if arguments.params_file:  # which is taken at its word, with no guess at the input
        given = {"input": "labels", **parameters_in(arguments.params_file, arguments.name)}
    given.pop("budget_ms", None)  # a robot's; here it would make results depend on the machine
    given.update(map(parameter_of, arguments.param))
    given |= {name: value for name in _SETTINGS if (value := getattr(arguments, name)) is not None}
    given |= {
        name: str(path) for name in ("checkpoint", "parts") if (path := getattr(arguments, name))
    }
    if arguments.ignore_labels is not None:
        given["ignore_labels"] = [-1, *arguments.ignore_labels]
    if arguments.topic:
        given[INPUTS.get(str(given.get("input")), INPUTS["labels"])[0]] = arguments.topic
    return given


def _direction(text: str) -> tuple[float, ...]:
    if axis := _AXES.get(text.lower().lstrip("+-")):
        return tuple(-part if text.startswith("-") else part for part in axis)
    return _vector(text)


def _position(text: str) -> tuple[float, ...]:
    return () if text.lower() == "unknown" else _vector(text)


def _vector(text: str) -> tuple[float, ...]:
    try:
        x, y, z = map(float, text.strip("[]() ").replace(",", " ").split())
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is not three numbers, as in 0,-1,0.5") from None
    return x, y, z


def _node_name(text: str) -> str:
    if not re.fullmatch(r"/?[A-Za-z_]\w*(/[A-Za-z_]\w*)*", text, re.ASCII):
        raise argparse.ArgumentTypeError(f"{text!r} is not a ROS name")
    return text
