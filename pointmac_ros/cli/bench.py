"""Time completion on this machine, beside PCN and plain Algorithm 1."""

import argparse
import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from pointmac_ros.atomic import write_atomically
from pointmac_ros.cli.options import add_device_options, at_least, device_for
from pointmac_ros.cli.tables import print_figures, print_pairs
from pointmac_ros.errors import InputError
from pointmac_ros.ros.environment import require_ros

if TYPE_CHECKING:
    from pointmac_ros.bench.studies import Row
    from pointmac_ros.completion.completer import Completer

_PARTS = (
    "baselines",
    "stages",
    "device",
    "sizes",
    "budgets",
    "start",
    "node",
    "frame",
    "live",
    "live-node",
    "changes",
    "parts",
    "learning",
    "memory",
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--only",
        nargs="+",
        choices=_PARTS,
        default=_PARTS[:-1],
        metavar="PART",
        help=f"some of {', '.join(_PARTS)} (default: all but memory, which runs 10,000 frames)",
    )
    parser.add_argument(
        "--frames", type=at_least(1), default=100, help="for each figure (default: %(default)s)"
    )
    parser.add_argument("--json", type=Path, help="also write the figures to this file")
    add_device_options(parser)


def run(arguments: argparse.Namespace) -> int:
    from pointmac_ros.bench import device, learning, live, recognition, studies
    from pointmac_ros.bench.machine import describe
    from pointmac_ros.completion.completer import Completer

    parts = {
        "baselines": studies.against_baselines,
        "stages": studies.by_stage,
        "device": device.on_device,
        "sizes": studies.by_size,
        "budgets": studies.under_budget,
        "start": studies.starting,
        "node": _through_node,
        "frame": live.frame_cost,
        "live": live.live,
        "live-node": _live_through_node,
        "changes": live.changes,
        "parts": recognition.recognition,
        "learning": learning.learning,
        "memory": studies.enduring,
    }
    completer = Completer.load(device=device_for(arguments))
    print_pairs(machine := describe(completer.device))
    completer.warm_up()
    figures = {}
    for name in arguments.only:
        print(f"\n{name}. {parts[name].__doc__}", flush=True)
        figures[name] = list(parts[name](completer, arguments.frames))
        print_figures(figures[name])
    if arguments.json:
        write_atomically(
            arguments.json, json.dumps({"machine": machine, **figures}, indent=1).encode()
        )
    return 0


def _through_node(completer: "Completer", frames: int) -> Iterator["Row"]:
    """From publishing a frame to receiving its objects, with three steps and no budget."""
    if not _has_ros():
        return
    import torch

    from pointmac_ros.bench.studies import through_node
    from pointmac_ros.ros.client import FRAME_ID, private_node

    parameters = {"device": str(completer.device), "threads": str(torch.get_num_threads())}
    parameters |= {"steps": "3", "budget_ms": "0.0", "tracking": "false", "gravity_frame": FRAME_ID}
    with private_node(parameters) as client:
        yield from through_node(completer, frames, lambda frame: client.ask(frame)[1])


def _live_through_node(completer: "Completer", frames: int) -> Iterator["Row"]:
    """The same through a node with its defaults, from publishing to receiving."""
    if not _has_ros():
        return
    from pointmac_ros.bench import live, streams
    from pointmac_ros.messages.geometry import vector_of
    from pointmac_ros.ros.client import private_node

    def play(shots: Sequence[streams.Shot]) -> list[live.Reply]:
        with private_node({"device": str(completer.device), "input": "depth_mask"}) as client:
            replies = client.play([shot.frame(0) for shot in shots], streams.RATE)
        return [
            reply
            and (
                reply[0],
                [
                    live.Seen(
                        o.source_label,
                        o.id,
                        o.status == o.COMPLETED,
                        vector_of(o.box_size).tolist(),
                    )
                    for o in reply[1].objects
                ],
            )
            for reply in replies
        ]

    yield from live.steadiness(frames, play)


def _has_ros() -> bool:
    try:
        require_ros()
    except InputError as error:
        print(f"Not run: {error}")
        return False
    return True
