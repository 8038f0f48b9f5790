"""Report the device, versions, optional packages, and what the budget buys on this machine."""

import argparse
import os
from importlib.util import find_spec

from pointmac_ros.cli.options import add_device_options, at_least, device_for
from pointmac_ros.cli.tables import print_figures, print_pairs
from pointmac_ros.errors import InputError
from pointmac_ros.pipeline.settings import Settings
from pointmac_ros.ros.environment import require_ros

_OPTIONAL = {
    "launch_ros": "ros2 launch",
    "tf2_ros": "up, sensor position and the fixed frame, from tf",
    "vision_msgs": "input boxes, and publish_detections",
    "moveit_msgs": "planning_scene",
    "yolo_msgs": "input depth_yolo",
    "tier4_perception_msgs": "input autoware",
    "open3d": "the demo's scene, training data and --show",
    "PIL": "depth images and compressed topics",
    "mujoco": "cluttered scenes for training, and the pick cell",
    "pypcd4": "PCD files",
    "rosbags": "bags",
    "matplotlib": "pictures",
}
_OBJECTS, _FRAMES = (1, 2, 4, 8, 16, 32), 10


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--budget-ms",
        type=at_least(1),
        default=round(Settings.budget_ms),
        help="the budget to try (default: the node's, %(default)s)",
    )
    parser.add_argument(
        "--compile-only", action="store_true", help="only fill the cache of CPU kernels"
    )
    add_device_options(parser)


def run(arguments: argparse.Namespace) -> int:
    from pointmac_ros.bench.machine import describe
    from pointmac_ros.bench.scenes import USUAL_POINTS, scene
    from pointmac_ros.bench.studies import bought
    from pointmac_ros.completion.completer import Completer
    from pointmac_ros.pipeline.pipeline import Pipeline

    device = device_for(arguments)
    Pipeline.load(device=str(device)).warm_up()
    if arguments.compile_only:
        return 0
    print_pairs(describe(device) | {"ROS 2": _ros()})
    print()
    print_pairs(
        {
            n: f"{'found' if find_spec(n) else 'missing':7}  for {use}"
            for n, use in _OPTIONAL.items()
        }
    )
    print(
        f"\nWhat {arguments.budget_ms} ms buys, for objects of {USUAL_POINTS:,} points:", flush=True
    )
    completer = Completer.load(device=device)
    completer.warm_up()
    print(f"The network runs as {completer.backend.name}.")
    rows = [bought(completer, scene(n), arguments.budget_ms, _FRAMES) for n in _OBJECTS]
    print_figures(
        [
            {"objects": count} | {name: row[name] for name in ("completed", "steps each", "p50 ms")}
            for count, row in zip(_OBJECTS, rows, strict=True)
        ]
    )
    return 0


def _ros() -> str:
    try:
        require_ros()
    except InputError as error:
        return f"missing, so the node cannot run: {error}"
    return f"found {os.environ.get('ROS_DISTRO', '')}".strip()
