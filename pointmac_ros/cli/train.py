"""Train or fine-tune a model, on simulated views of meshes or on a benchmark."""

import argparse
import logging
from dataclasses import Field, fields
from pathlib import Path
from typing import Any

from pointmac_ros.cli.options import add_machine_options, machine_for
from pointmac_ros.training.recipe import FINE_TUNING, Recipe, flag

log = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--out",
        type=Path,
        default=Path("runs/default"),
        help="the run's folder; a run that is already there resumes (default: %(default)s)",
    )
    for option in fields(Recipe):
        add_recipe_option(parser, option)
    parser.add_argument(
        "--prepare-only",
        action="store_true",
        help="stop once the views are ready, to train on another machine",
    )
    add_machine_options(parser)


def add_recipe_option(
    parser: argparse.ArgumentParser, option: "Field[Any]", default: Any = None
) -> None:
    """An option that is left out stays None, so that a resumed run can keep its own value."""
    defaults = [f"default: {default or option.default}"] if option.default != "" else []
    if default is None and option.name in FINE_TUNING:
        defaults.append(f"with --from: {FINE_TUNING[option.name]}")
    kind: dict[str, Any] = {"type": type(option.default), "choices": option.metadata.get("choices")}
    if type(option.default) is bool:
        kind = {"action": argparse.BooleanOptionalAction}
    elif "path" in option.metadata:
        kind = {"type": _resolved, "metavar": "PATH"}
    help = option.metadata["help"] + (f" ({'; '.join(defaults)})" if defaults else "")
    parser.add_argument(flag(option.name), dest=option.name, help=help, **kind)


def asked_of(arguments: argparse.Namespace) -> dict[str, Any]:
    options = {option.name: getattr(arguments, option.name, None) for option in fields(Recipe)}
    return {name: value for name, value in options.items() if value is not None}


def run(arguments: argparse.Namespace) -> int:
    import torch

    from pointmac_ros.training.run import Run
    from pointmac_ros.training.trainer import Trainer

    asked = asked_of(arguments)
    with machine_for(arguments) as machine:
        with machine.group.leader_first():
            defaults = FINE_TUNING if "start" in asked else {}
            recipe = Recipe.for_run(arguments.out, asked, defaults, changeable=("steps", "data"))
            run = Run(arguments.out, recipe)
            training, validation = run.prepare(torch.get_num_threads())
        if arguments.prepare_only:
            log.info("prepared %s; train with --out and no other option", run.folder)
            return 0
        log.info("training on %s", machine.group.device)
        Trainer(run, machine).train(training, validation)
    log.info("wrote %s", run.checkpoint)
    return 0


def _resolved(text: str) -> str:
    return text if text == "shipped" else str(Path(text).expanduser().resolve())
