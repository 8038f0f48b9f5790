"""Dispatch to a command. Commands import torch and ROS only when run, so `--help` is instant."""

import argparse
import logging
import sys
from collections.abc import Sequence
from contextlib import nullcontext

from pointmac_ros.cli import (
    ablate,
    bench,
    complete,
    demo,
    doctor,
    evaluate,
    node,
    parts,
    pick,
    train,
)
from pointmac_ros.errors import InputError, in_options, one_line, stopping_on_signals

_COMMANDS = {
    "demo": demo,
    "complete": complete,
    "node": node,
    "parts": parts,
    "pick": pick,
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
    "PIL",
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
        with nullcontext() if arguments.command == "node" else stopping_on_signals():
            return _COMMANDS[arguments.command].run(arguments)
    except (InputError, OSError) as error:
        problem = in_options(str(error)) if arguments.command == "complete" else str(error)
    except ImportError as error:
        problem = _explain(error)
    except MemoryError:
        problem = "there is not enough memory for this input"
    except KeyboardInterrupt:
        return 130
    except SystemExit as stop:
        return stop.code if isinstance(stop.code, int) else 1
    print(f"pointmac: {problem}", file=sys.stderr)
    return 1


def _explain(error: ImportError) -> str:
    advice = "docs/install.md says how to install what is missing, or choose another Python"
    if (error.name or "").partition(".")[0] in _TOOLS:
        advice = (
            "this command needs the tools extra: pip install '.[tools]', in the project's folder"
        )
    elif error.name == "mujoco":
        advice = "this command needs the physics extra: pip install '.[physics]'"
    return f"{one_line(error)} under {sys.executable}; {advice}"
