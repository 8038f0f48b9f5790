"""Simulate views of meshes and procedural shapes, and train a model on them."""

import argparse
import logging
from dataclasses import fields
from pathlib import Path

from pointmac_ros.cli.options import add_device_options, at_least
from pointmac_ros.training.recipe import Recipe, flag

log = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--out",
        type=Path,
        default=Path("runs/default"),
        help="the run's folder; a run that is already there resumes (default: %(default)s)",
    )
    for option in fields(Recipe):
        default = f" (default: {option.default})" if option.default != "" else ""
        parser.add_argument(
            flag(option.name), type=type(option.default), help=option.metadata["help"] + default
        )
    add_device_options(parser)
    parser.add_argument(
        "--bfloat16", action="store_true", help="mixed precision, for hardware that has bfloat16"
    )
    parser.add_argument(
        "--save-every",
        type=at_least(0),
        default=60,
        metavar="SECONDS",
        help="the most work that a kill can cost (default: %(default)s)",
    )


def run(arguments: argparse.Namespace) -> int:
    import torch
    from tqdm.contrib.logging import logging_redirect_tqdm

    from pointmac_ros.model.devices import choose_device
    from pointmac_ros.training.dataset import Views
    from pointmac_ros.training.optimiser import require_muon
    from pointmac_ros.training.preparation import prepare_views
    from pointmac_ros.training.team import joined_team
    from pointmac_ros.training.trainer import Trainer

    require_muon()
    device = choose_device(arguments.device)
    if arguments.threads:
        torch.set_num_threads(arguments.threads)
    if arguments.meshes:
        arguments.meshes = str(Path(arguments.meshes).resolve())
    options = {option.name: getattr(arguments, option.name) for option in fields(Recipe)}
    asked = {name: value for name, value in options.items() if value is not None}
    with joined_team(device) as team, logging_redirect_tqdm():
        if not team.leads:
            logging.disable(logging.INFO)
        with team.leader_first():
            recipe = Recipe.for_run(arguments.out, asked)
            training, validation = prepare_views(arguments.out, recipe, torch.get_num_threads())
        log.info("training on %s", team.device)
        trainer = Trainer(arguments.out, recipe, team, arguments.bfloat16)
        trainer.train(Views(training), Views(validation), arguments.save_every)
    log.info("wrote %s", trainer.checkpoint)
    return 0
