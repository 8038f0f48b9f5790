"""Learn parts from a bag, list a folder of parts, or draw them."""

import argparse
import tempfile
from dataclasses import replace
from pathlib import Path

from pointmac_ros.cli.complete import add_input_arguments, job_of
from pointmac_ros.cli.tables import centimetres, print_table
from pointmac_ros.errors import InputError, printable
from pointmac_ros.formats.units import METRES_IN


def add_arguments(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(dest="action", required=True)
    learn = actions.add_parser("learn", help="save the objects that a bag shows from all round")
    learn.add_argument("source", type=Path, metavar="BAG")
    learn.set_defaults(name="pointmac")
    add_input_arguments(learn)
    for name, help in {
        "list": "print each part's size",
        "draw": "draw them in one picture",
    }.items():
        action = actions.add_parser(name, help=help)
        action.add_argument("parts", type=Path, metavar="FOLDER")
        action.add_argument(
            "--units",
            "--parts-units",
            choices=METRES_IN,
            default="",
            help="of the files (default: m)",
        )
    action.add_argument("-o", "--output", type=Path, default=Path("parts.png"), metavar="PNG")


def run(arguments: argparse.Namespace) -> int:
    import numpy as np

    from pointmac_ros.parts.library import Library

    if arguments.action == "learn":
        _learn(arguments)
    parts = Library.read(arguments.parts, arguments.units or "").parts
    if arguments.action == "draw":
        from pointmac_ros.files.picture import write_parts_picture

        if not parts or arguments.output.suffix.lower() != ".png":
            raise InputError("drawing needs at least one part, and an output that ends in .png")
        write_parts_picture(arguments.output, parts)
        print(f"Wrote {arguments.output}")
        return 0
    rows = [["part", "size (cm)", "from", "measured"]]
    for part in parts:
        size, origin = (
            centimetres(np.ptp(part.points, axis=0)[::-1]),
            "learned" if part.is_learned else "your file",
        )
        rows.append([printable(part.name), size, origin, f"{part.measured[:512].mean():.0%}"])
    print_table(rows)
    return 0


def _learn(arguments: argparse.Namespace) -> None:
    from pointmac_ros.files.bags.playback import complete_bag
    from pointmac_ros.files.folders import is_bag

    if not arguments.parts or not is_bag(arguments.source):
        raise InputError("learning needs a ROS 2 bag, and --parts for the folder to save in")
    job = job_of(arguments)
    job = replace(job, parameters={**job.parameters, "learn_parts": True, "tracking": True})
    with tempfile.TemporaryDirectory() as scratch:
        complete_bag(arguments.source, Path(scratch, "completed"), job)
