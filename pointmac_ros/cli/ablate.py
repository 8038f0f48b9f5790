"""Train the method's variants and baselines for equally long, and compare them."""

import argparse
import json
import logging
from dataclasses import asdict, fields
from pathlib import Path
from typing import TYPE_CHECKING

from pointmac_ros.atomic import write_atomically
from pointmac_ros.cli.options import add_machine_options, at_least, machine_for
from pointmac_ros.cli.train import add_recipe_option, asked_of
from pointmac_ros.errors import InputError
from pointmac_ros.training.recipe import Recipe

if TYPE_CHECKING:
    from pointmac_ros.training.evaluation.sets import EvaluationSet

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
        if option.name in ("meshes", "units", "scenes", "seed", *_SHORT_RUN):
            add_recipe_option(parser, option, _SHORT_RUN.get(option.name))
    parser.add_argument(
        "--scans", type=Path, nargs="+", default=[], help="folders of real scans to report on too"
    )
    parser.add_argument(
        "--frames", type=Path, nargs="+", default=[], help="and folders of whole frames"
    )
    parser.add_argument(
        "--draws",
        type=at_least(1),
        default=3,
        help="draws of each of their scans and frames (default: %(default)s)",
    )
    add_machine_options(parser)


def run(arguments: argparse.Namespace) -> int:
    import torch

    from pointmac_ros.training.evaluation.ablation import compare, tables, train_variants
    from pointmac_ros.training.evaluation.sets import donors
    from pointmac_ros.training.run import Run

    folder, asked, given = arguments.out, asked_of(arguments), _given_sets(arguments)
    with machine_for(arguments) as machine:
        with machine.group.leader_first():
            joint = Run(folder, Recipe.for_run(folder, asked, _SHORT_RUN, changeable=()))
            data = joint.prepare(torch.get_num_threads())
        sets = _validation_sets(folder, joint.recipe) | given
        for scored in sets.values():
            donors([case.subject for case in scored.cases])  # refuses a lone object before training
        train_variants(joint, data, machine)
    if not machine.group.leads:
        return 0
    figures = {}
    for name, scored in sets.items():
        log.info("scoring: %s", name)
        figures[name] = compare(folder, scored, machine.group.device)
    write_atomically(
        folder / "ablation.json", json.dumps(figures, indent=2, default=asdict).encode()
    )
    write_atomically(folder / "ablation.md", tables(figures).encode())
    print(tables(figures))
    return 0


def _given_sets(arguments: argparse.Namespace) -> dict[str, "EvaluationSet"]:
    from pointmac_ros.training.evaluation.cases import read_scans
    from pointmac_ros.training.evaluation.frames import read_frames
    from pointmac_ros.training.evaluation.scoring import varied
    from pointmac_ros.training.evaluation.sets import FrameSet, ScanSet

    sets: dict[str, EvaluationSet] = {}
    for path in arguments.scans:
        sets[path.resolve().name] = ScanSet(varied(read_scans(path), False, arguments.draws), True)
    for path in arguments.frames:
        sets[path.resolve().name] = FrameSet(read_frames(path), draws=arguments.draws)
    if len(sets) < len(arguments.scans) + len(arguments.frames):
        raise InputError(
            "the folders of --scans and --frames name the report's columns, so they must differ"
        )
    return sets


def _validation_sets(folder: Path, recipe: Recipe) -> dict[str, "EvaluationSet"]:
    from pointmac_ros.training.evaluation.cases import read_views, shows_unseen_families
    from pointmac_ros.training.evaluation.frames import frames_of
    from pointmac_ros.training.evaluation.scoring import varied
    from pointmac_ros.training.evaluation.sets import FrameSet, ScanSet
    from pointmac_ros.training.pack import Pack
    from pointmac_ros.training.preparation import prepare_packs

    if recipe.scenes:
        _, validation = prepare_packs(folder, recipe)
        frames = frames_of(Pack.load(validation), recipe.validation_views)
        return {"simulated clutter": FrameSet(frames, in_metres=False)}
    views = read_views(folder, recipe.validation_views)
    novelty = "unseen families" if shows_unseen_families(folder) else "new procedural shapes"
    return {novelty: ScanSet(views, False), "under shift": ScanSet(varied(views, True, 1), False)}
