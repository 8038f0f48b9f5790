"""Score a model on a benchmark, on scans or frames with ground truth, or on a run's views."""

import argparse
import json
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pointmac_ros.atomic import write_atomically
from pointmac_ros.cli.options import add_device_options, at_least, device_for
from pointmac_ros.errors import InputError
from pointmac_ros.files.destinations import require_apart
from pointmac_ros.training.benchmarks import BENCHMARKS

if TYPE_CHECKING:
    from pointmac_ros.completion.completer import Completer
    from pointmac_ros.model.network import Network
    from pointmac_ros.training.evaluation.report import Report
    from pointmac_ros.training.evaluation.sets import EvaluationSet

_Result = tuple[str, "Report", dict[str, float]]
"""A name, its scores, and how well its uncertainty is calibrated."""
_OWN_SETS = ("scans", "frames", "views")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("set", choices=[*_OWN_SETS, *BENCHMARKS], help="see docs/evaluation.md")
    parser.add_argument("folder", type=Path, help="the set's folder; for views, a run's")
    parser.add_argument("--checkpoint", type=Path, help="default: the shipped weights")
    parser.add_argument(
        "--steps",
        type=at_least(0),
        nargs="+",
        help="adaptation steps; further counts are compared with the first (default: the model's)",
    )
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write the figures here")
    parser.add_argument("--limit", type=at_least(1), help="score only so many samples, at random")
    parser.add_argument("--reference", type=Path, help="kitti: the PCN set's folder, for MMD")
    own = parser.add_argument_group("for scans, frames and views")
    own.add_argument("--shift", action="store_true", help="add noise and a hole to every input")
    own.add_argument("--bleed", action="store_true", help="frames: widen and shift every mask")
    own.add_argument("--swap", action="store_true", help="also adapt each to another's scan")
    own.add_argument(
        "--draws", type=at_least(1), default=1, help="average over so many draws of each's points"
    )
    add_device_options(parser)


def run(arguments: argparse.Namespace) -> int:
    from pointmac_ros.model.checkpoint import SHIPPED, load_checkpoint

    own = arguments.set in _OWN_SETS
    if not own and (arguments.shift or arguments.swap or arguments.draws > 1):
        raise InputError("--shift, --swap and --draws are no part of a benchmark's protocol")
    if arguments.set == "frames" and arguments.shift:
        raise InputError("--shift is for scans and views; frames take --bleed")
    if arguments.bleed and arguments.set != "frames":
        raise InputError("--bleed is for frames only")
    if arguments.reference and arguments.set != "kitti":
        raise InputError("--reference is for kitti only")
    arguments.checkpoint = arguments.checkpoint or SHIPPED
    if arguments.json:
        _check_output(arguments.json, [arguments.checkpoint, arguments.folder, arguments.reference])
    network = load_checkpoint(arguments.checkpoint).to(device_for(arguments))
    arguments.steps = arguments.steps or [network.config.steps]
    figures: dict[str, Any] = {}
    baseline = None
    scores = _own_set if own else _benchmark
    for name, report, calibration in scores(network, arguments):
        figures[name] = report.summary()
        print(f"{name}\n\n{report.table()}\n")
        if baseline:
            gain = report.gain_over(baseline)
            figures[name]["gain"] = asdict(gain)
            print(f"Error removed, with its 95% interval: {gain}\n")
        if calibration:
            figures[name]["uncertainty"] = calibration
            print("Uncertainty:", ", ".join(f"{k} {v:.2f}" for k, v in calibration.items()), "\n")
        baseline = baseline or report
    if arguments.json:
        text = json.dumps({"set": arguments.set, "results": figures}, indent=2)
        write_atomically(arguments.json, f"{text}\n".encode())
    return 0


def _check_output(path: Path, inputs: list[Path | None]) -> None:
    """A new file, or earlier figures, may lie in the set's folder."""
    if path.is_dir():
        raise InputError(f"--json must name a file, and {path} is a folder")
    if path.is_file():
        with path.open("rb") as file:
            if file.read(16).split()[:2] != [b"{", b'"set":']:
                require_apart(path, filter(None, inputs))


def _benchmark(network: "Network", arguments: argparse.Namespace) -> Iterator[_Result]:
    from pointmac_ros.training.benchmarks.catalogue import open_benchmark
    from pointmac_ros.training.evaluation.benchmarking import reference_cars, score_benchmark

    benchmark = open_benchmark(arguments.set, arguments.folder, "test")
    cars = reference_cars(arguments.reference) if arguments.reference else []
    for steps in arguments.steps:
        yield (
            f"steps={steps}",
            score_benchmark(network, benchmark, steps, arguments.limit, cars),
            {},
        )


def _own_set(network: "Network", arguments: argparse.Namespace) -> Iterator[_Result]:
    from pointmac_ros.training.evaluation.scoring import calibration, score

    completer, scored = _completer(network, arguments.checkpoint), _read(arguments)
    cases, in_metres = scored.cases, scored.in_metres
    for steps in arguments.steps:
        results = scored.complete(completer, steps)
        yield f"steps={steps}", score(cases, results, in_metres), calibration(cases, results)
        if arguments.swap and steps:
            swapped = scored.swapped(completer, results)
            yield f"steps={steps}, on another's scan", score(cases, swapped, in_metres), {}


def _read(arguments: argparse.Namespace) -> "EvaluationSet":
    from pointmac_ros.training.evaluation.cases import read_scans, read_views
    from pointmac_ros.training.evaluation.frames import read_frames
    from pointmac_ros.training.evaluation.scoring import varied
    from pointmac_ros.training.evaluation.sets import FrameSet, ScanSet

    folder, limit, real = arguments.folder, arguments.limit, arguments.set == "scans"
    if arguments.set == "frames":
        return FrameSet(read_frames(folder, limit), arguments.bleed, arguments.draws)
    cases = (read_scans if real else read_views)(folder, limit)
    return ScanSet(varied(cases, arguments.shift, arguments.draws), in_metres=real)


def _completer(network: "Network", path: Path) -> "Completer":
    from pointmac_ros.completion.completer import Completer
    from pointmac_ros.completion.limits import Limits
    from pointmac_ros.model.checkpoint import require_unposed

    require_unposed(network, path)
    return Completer(network, next(network.parameters()).device, Limits())
