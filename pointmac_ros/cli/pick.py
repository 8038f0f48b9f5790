"""Empty simulated tables and bins with a gripper, and compare what the planner is given."""

import argparse
from itertools import islice, product
from pathlib import Path
from typing import Any

from pointmac_ros.cli.options import add_device_options, at_least, device_for
from pointmac_ros.cli.tables import print_figures
from pointmac_ros.errors import InputError

_INPUTS, _SCENES = ("measured", "completed", "parts", "true"), ("table", "bin", "wide-bin")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--inputs", nargs="+", choices=_INPUTS, default=["completed"], help="default: completed")
    add("--scenes", nargs="+", choices=_SCENES, default=_SCENES[:2], help="default: table bin")
    add("--attempts", type=at_least(1), default=8, help="for each (default: 8, which is one scene)")
    add("--meshes", type=Path, help="a folder of objects (default: new procedural ones)")
    add("--slack", type=float, help="metres by which each finger opens wider")
    add("--friction", type=float, help="the coefficient that the planner relies on")
    add("--clearance", type=float, help="metres kept round the gripper")
    add("--seed", type=at_least(0), default=0)
    add("--picture", type=Path, default=Path("pick.png"), help="default: %(default)s")
    add_device_options(parser)


def run(arguments: argparse.Namespace) -> int:
    from pointmac_ros.files.picture import write_picks_picture
    from pointmac_ros.grasping.planner import ParallelGripper
    from pointmac_ros.grasping.trials import summary, trials
    from pointmac_ros.pipeline.pipeline import Pipeline
    from pointmac_ros.progress import with_progress
    from pointmac_ros.training.meshes import read_meshes

    if arguments.picture.suffix.lower() != ".png":
        raise InputError(f"--picture must name a .png file, not {arguments.picture}")
    meshes = read_meshes(arguments.meshes) if arguments.meshes else []
    pipeline = Pipeline.load(device=str(device_for(arguments)), tracking=False, steps=0)
    options = {name: getattr(arguments, name) for name in ("slack", "clearance", "friction")}
    gripper, rows = ParallelGripper(**{k: v for k, v in options.items() if v is not None}), []
    shown: dict[str, list[Any]] = {}
    for scene, input in product(arguments.scenes, arguments.inputs):
        series = islice(
            trials(pipeline, input, scene, meshes, gripper, arguments.seed),
            arguments.attempts,
        )
        done, first = [], scene not in shown
        for trial in with_progress(series, "attempts", arguments.attempts):
            done.append((trial.grasp is not None, trial.attempt))
            if first and len(done) <= 4:
                shown.setdefault(scene, []).append(trial)
        rows.append({"scene": scene, "input": input, **summary(done)})
    print_figures(rows)
    write_picks_picture(arguments.picture, list(shown.values()), gripper)
    print(f"Wrote {arguments.picture}")
    return 0
