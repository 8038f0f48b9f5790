"""Options that several commands share."""

import argparse
import logging
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import torch

    from pointmac_ros.training.trainer import Machine


def at_least(least: int) -> Callable[[str], int]:
    def whole_number(text: str) -> int:
        if not text.isdecimal() or int(text) < least:
            raise argparse.ArgumentTypeError(f"must be a whole number from {least}, not {text!r}")
        return int(text)

    return whole_number


def add_device_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--device", default="auto", help="auto (the default), cpu, cuda or cuda:N")
    parser.add_argument("--threads", type=at_least(1), help="the most CPU threads to use")


def device_for(arguments: argparse.Namespace) -> "torch.device":
    import torch

    from pointmac_ros.model.devices import choose_device

    if arguments.threads:
        torch.set_num_threads(arguments.threads)
    cuda = arguments.device != "cpu" and torch.cuda.is_available()
    if cuda and int(os.environ.get("WORLD_SIZE", "1")) > 1:  # under torchrun, a GPU for each
        return choose_device(f"cuda:{os.environ['LOCAL_RANK']}")
    return choose_device(arguments.device)


def add_machine_options(parser: argparse.ArgumentParser) -> None:
    add_device_options(parser)
    parser.add_argument(
        "--bfloat16",
        action=argparse.BooleanOptionalAction,
        help="mixed precision (default: on a GPU that has bfloat16; some CPUs gain from it too)",
    )
    parser.add_argument(
        "--loaders",
        type=at_least(0),
        help="processes that draw batches ahead (default: up to 16 with CUDA, else none)",
    )
    parser.add_argument(
        "--save-every",
        type=at_least(0),
        default=60,
        metavar="SECONDS",
        help="the most work that a kill can cost (default: %(default)s)",
    )


@contextmanager
def machine_for(arguments: argparse.Namespace) -> Iterator["Machine"]:
    import torch
    from tqdm.contrib.logging import logging_redirect_tqdm

    from pointmac_ros.training.process_group import joined_group
    from pointmac_ros.training.trainer import Machine

    with joined_group(device_for(arguments)) as group, logging_redirect_tqdm():
        if not group.leads:
            logging.disable(logging.INFO)
        cuda, bfloat16, loaders = group.device.type == "cuda", arguments.bfloat16, arguments.loaders
        if bfloat16 is None:
            bfloat16 = cuda and torch.cuda.is_bf16_supported(including_emulation=False)
        if loaders is None:
            loaders = min(16, (os.cpu_count() or 1) // group.size - 1) if cuda else 0
        yield Machine(group, bfloat16, max(loaders, 0), arguments.save_every)
