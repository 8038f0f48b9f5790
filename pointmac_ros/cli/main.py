"""Dispatch to a command. Commands import torch and ROS only when run, so `--help` is instant."""

import argparse
import logging
import sys
from collections.abc import Sequence

from pointmac_ros.cli import train
from pointmac_ros.errors import InputError

_COMMANDS = {"train": train}


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(
        prog="pointmac", description="Complete half-seen objects, live, in ROS 2."
    )
    commands = parser.add_subparsers(dest="command", required=True)
    for name, command in _COMMANDS.items():
        summary = command.__doc__
        command.add_arguments(commands.add_parser(name, help=summary, description=summary))
    arguments = parser.parse_args(argv)
    logging.basicConfig(format="%(message)s")
    logging.getLogger("pointmac_ros").setLevel(logging.INFO)
    try:
        _COMMANDS[arguments.command].run(arguments)
    except (InputError, OSError) as error:
        print(f"pointmac: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    return 0
