"""Train the method's variants and baselines for equally long, and compare them."""

import argparse
import json
import logging
from dataclasses import asdict, fields
from pathlib import Path

from pointmac_ros.atomic import write_atomically
from pointmac_ros.cli.options import add_machine_options, at_least, machine_for
from pointmac_ros.cli.train import add_recipe_option, asked_of
from pointmac_ros.errors import InputError
from pointmac_ros.training.recipe import Recipe

_SHORT_RUN = {
    "views": 24_576,
    "validation_views": 768,
    "steps": 1000,
    "meta_share": 0.25,
    "batch_size": 32,
}

log = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--out",
        type=Path,
        default=Path("runs/ablation"),
        help="a folder for the runs and the report; it resumes (default: %(default)s)",
    )
    for option in fields(Recipe):
        if option.name in ("meshes", "units", "seed", *_SHORT_RUN):
            add_recipe_option(parser, option, _SHORT_RUN.get(option.name))
    parser.add_argument(
        "--scans", type=Path, nargs="+", default=[], help="folders of real scans to report on too"
    )
    parser.add_argument(
        "--draws",
        type=at_least(1),
        default=3,
        help="draws of each real scan's points (default: %(default)s)",
    )
    add_machine_options(parser)


def run(arguments: argparse.Namespace) -> int:
    import torch

    from pointmac_ros.training.evaluation.ablation import compare, tables, train_variants
    from pointmac_ros.training.evaluation.cases import read_scans, read_views, shows_unseen_families
    from pointmac_ros.training.evaluation.scoring import donors, varied
    from pointmac_ros.training.run import Run

    folder, asked = arguments.out, asked_of(arguments)
    real = {path.resolve().name: read_scans(path) for path in arguments.scans}
    if len(real) < len(arguments.scans):
        raise InputError("the folders of --scans name the report's columns, so they must differ")
    with machine_for(arguments) as machine:
        with machine.group.leader_first():
            joint = Run(folder, Recipe.for_run(folder, asked, _SHORT_RUN, changeable=()))
            data = joint.prepare(torch.get_num_threads())
        views = read_views(folder, joint.recipe.validation_views)
        for cases in (views, *real.values()):
            donors([case.subject for case in cases])  # refuses a lone object now, not in an hour
        train_variants(joint, data, machine)
    if not machine.group.leads:
        return 0
    novelty = "unseen families" if shows_unseen_families(folder) else "new procedural shapes"
    sets = [(novelty, views, False), ("under shift", varied(views, True, 1), False)]
    sets += [(name, varied(cases, False, arguments.draws), True) for name, cases in real.items()]
    figures = {}
    for name, cases, in_metres in sets:
        log.info("scoring: %s", name)
        figures[name] = compare(folder, cases, in_metres, machine.group.device)
    write_atomically(
        folder / "ablation.json", json.dumps(figures, indent=2, default=asdict).encode()
    )
    write_atomically(folder / "ablation.md", tables(figures).encode())
    print(tables(figures))
    return 0
