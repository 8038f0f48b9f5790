"""Dispatch to a command. Commands import torch and ROS only when run, so `--help` is instant."""

import argparse
import logging
import sys
from collections.abc import Sequence

from pointmac_ros.cli import ablate, bench, complete, demo, doctor, evaluate, node, train
from pointmac_ros.errors import InputError, one_line

_COMMANDS = {
    "demo": demo,
    "complete": complete,
    "node": node,
    "train": train,
    "evaluate": evaluate,
    "ablate": ablate,
    "bench": bench,
    "doctor": doctor,
}
_TOOLS = (
    "h5py",
    "matplotlib",
    "open3d",
    "pydantic",
    "pypcd4",
    "rosbags",
    "ruamel",
    "scipy",
    "tqdm",
    "trimesh",
)


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(
        prog="pointmac", description="Complete half-seen objects, live, in ROS 2."
    )
    commands = parser.add_subparsers(dest="command", required=True)
    for name, command in _COMMANDS.items():
        summary = command.__doc__
        command.add_arguments(commands.add_parser(name, help=summary, description=summary))
    arguments = parser.parse_args(argv)
    if arguments.command != "node":  # which logs through ROS
        logging.basicConfig(format="%(message)s")
        logging.getLogger("pointmac_ros").setLevel(logging.INFO)
    try:
        return _COMMANDS[arguments.command].run(arguments)
    except (InputError, OSError) as error:
        problem = str(error)
    except ImportError as error:
        problem = _explain(error)
    except MemoryError:
        problem = "there is not enough memory for this input"
    except KeyboardInterrupt:
        return 130
    print(f"pointmac: {problem}", file=sys.stderr)
    return 1


def _explain(error: ImportError) -> str:
    advice = "docs/install.md says how to install what is missing, or choose another Python"
    if (error.name or "").partition(".")[0] in _TOOLS:
        advice = (
            "this command needs the tools extra: pip install '.[tools]', in the project's folder"
        )
    return f"{one_line(error)} under {sys.executable}; {advice}"
