"""Send a scene through a running node, report what came back, and draw it."""

import argparse
import json
from pathlib import Path

from pointmac_ros.cli.options import add_device_options, at_least
from pointmac_ros.errors import InputError
from pointmac_ros.files.destinations import require_apart
from pointmac_ros.ros.environment import require_ros


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "scene",
        nargs="?",
        type=Path,
        help="a labelled cloud file, in metres (default: a simulated, crowded table)",
    )
    parser.add_argument(
        "--picture",
        type=Path,
        default=Path("demo.png"),
        help="the PNG to write (default: %(default)s)",
    )
    parser.add_argument(
        "--ignore-labels",
        nargs="*",
        type=int,
        metavar="LABEL",
        help="labels, beside -1, that are not objects (default: those of the table or floor)",
    )
    parser.add_argument("--seed", type=at_least(0), default=0, help="chooses the simulated objects")
    parser.add_argument("--checkpoint", type=Path, help="default: the shipped weights")
    parser.add_argument(
        "--steps", type=at_least(0), help="adaptation steps (default: only where they pay)"
    )
    parser.add_argument(
        "--budget-ms", type=float, default=0.0, help="the node's budget (default: none)"
    )
    add_device_options(parser)


def run(arguments: argparse.Namespace) -> int:
    if arguments.picture.suffix.lower() != ".png":
        raise InputError(f"--picture must name a .png file, not {arguments.picture}")
    require_apart(arguments.picture, filter(None, (arguments.scene, arguments.checkpoint)))
    require_ros()
    from pointmac_ros.cli.demo_scene import draw, load_scene, print_report
    from pointmac_ros.ros.client import private_node

    scene = load_scene(arguments.scene, arguments.seed, arguments.ignore_labels)
    parameters = {
        "checkpoint": arguments.checkpoint and str(arguments.checkpoint),
        "ignore_labels": scene.ignored,
        "tracking": False,  # so that each frame's latency is that of completing it
        "input": "labels" if arguments.scene else "depth_mask",
        **{name: getattr(arguments, name) for name in ("device", "threads", "steps", "budget_ms")},
    }
    # JSON is YAML, and quotes whatever a path may hold.
    given = {k: json.dumps(v, ensure_ascii=False) for k, v in parameters.items() if v is not None}
    with private_node(given) as client:
        answers, latencies = zip(*(client.ask(scene.frame) for _ in range(5)), strict=True)
    print_report(scene, answers[-1], latencies)
    draw(scene, answers[-1], arguments.picture)
    print(f"Wrote {arguments.picture}")
    return 0
