"""What each part of the method is worth: runs of equal length, on the same batches."""

import logging
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import torch

from pointmac_ros.completion.completer import Completer
from pointmac_ros.completion.limits import Limits
from pointmac_ros.completion.result import Completion
from pointmac_ros.model.checkpoint import load_checkpoint
from pointmac_ros.model.network import build_network
from pointmac_ros.training.dataset import Source
from pointmac_ros.training.evaluation.report import Report, markdown_table
from pointmac_ros.training.evaluation.scoring import score
from pointmac_ros.training.evaluation.sets import EvaluationSet
from pointmac_ros.training.recipe import Recipe
from pointmac_ros.training.run import Progress, Run
from pointmac_ros.training.trainer import Machine, Trainer

log = logging.getLogger(__name__)


class Row(NamedTuple):
    name: str
    run: str
    steps: int
    swapped: bool = False


_ADAPTED = "Meta-trained, 3 steps"
ROWS = (
    Row("Static", "static", 0),
    Row("PCN", "pcn", 0),
    Row("Bi-Aux training alone", "no-meta", 0),
    Row("No meta-training, 3 steps", "no-meta", 3),
    Row("Meta-trained, 0 steps", "shipped", 0),
    Row("Meta-trained, 1 step", "shipped", 1),
    Row(_ADAPTED, "shipped", 3),
    Row("Meta-trained, 5 steps", "shipped", 5),
    Row("Meta-trained, 10 steps", "shipped", 10),
    Row("3 steps on another's scan", "shipped", 3, swapped=True),
    Row("No calibration, 0 steps", "no-calibration", 0),
    Row("No calibration, 3 steps", "no-calibration", 3),
    Row("Paper preset, 0 steps", "paper", 0),
    Row("Paper preset, 3 steps", "paper", 3),
)
_BASELINES = {"static": {"preset": "static"}, "pcn": {"preset": "pcn"}}
_BRANCHES: dict[str, dict[str, Any]] = {
    "no-meta": {"meta_share": 0.0},
    "shipped": {},
    "no-calibration": {"calibrate": False},
    "paper": {"preset": "paper"},
}


def train_variants(joint: Run, data: tuple[Source, Source], machine: Machine) -> None:
    """Each gets a folder inside `joint`'s. Those that differ only later share its training."""
    log.info("joint training")
    Trainer(joint, machine).train(*data, until=joint.recipe.meta_start)
    for name, changes in (_BRANCHES | _BASELINES).items():
        log.info(name)
        run = Run(joint.folder / name, replace(joint.recipe, **changes))
        with machine.group.leader_first():
            if name in _BRANCHES and not run.checkpoint.exists():
                run.save(_branch(joint.progress(), run.recipe))
        Trainer(run, machine).train(*data)


def _branch(progress: Progress, recipe: Recipe) -> Progress:
    config = progress.network.config
    if recipe.preset:
        config = replace(config, preset=recipe.preset, reads_reference=False)
    network = build_network(config)
    weights = progress.network.state_dict()
    network.load_state_dict({name: weights[name] for name in network.state_dict()})
    return progress._replace(network=network)


def compare(folder: Path, scored: EvaluationSet, device: torch.device) -> dict[str, dict[str, Any]]:
    """By row: the error, its gain over the static model, and over the same model with no steps."""
    reports = dict(_reports(folder, scored, device))
    unadapted = {row.run: reports[row] for row in ROWS if not row.steps}
    figures: dict[str, dict[str, Any]] = {}
    for row, report in reports.items():
        figures[row.name] = {"error": report.error}
        if row.run != "static":
            figures[row.name]["over static"] = report.gain_over(unadapted["static"])
        if row.steps:
            figures[row.name]["over 0 steps"] = report.gain_over(unadapted[row.run])
    return figures


def tables(figures: Mapping[str, Mapping[str, Mapping[str, Any]]]) -> str:
    """One table a measure, with a column for each set."""
    titles = {
        "error": "Error",
        "over static": "Error removed, against the static model",
        "over 0 steps": "Error removed by the steps, against the same model with none",
    }
    sections = []
    for measure, title in titles.items():
        cells = {
            row.name: [by_row[row.name].get(measure) for by_row in figures.values()] for row in ROWS
        }
        rows = [[name, *map(_text, found)] for name, found in cells.items() if None not in found]
        sections.append(f"### {title}\n\n{markdown_table(['', *figures], rows)}\n")
    return "\n".join(sections)


def _text(figure: object) -> str:
    return f"{figure:.3f}" if isinstance(figure, float) else str(figure)


def _reports(
    folder: Path, scored: EvaluationSet, device: torch.device
) -> Iterator[tuple[Row, Report]]:
    adapted: list[Completion] = []
    for row in ROWS:
        network = load_checkpoint(folder / row.run / "model.safetensors")
        completer = Completer(network, device, Limits())
        if row.swapped:
            results = scored.swapped(completer, adapted)
        else:
            results = scored.complete(completer, row.steps)
        if row.name == _ADAPTED:
            adapted = results
        yield row, score(scored.cases, results, scored.in_metres)
