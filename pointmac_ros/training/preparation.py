"""Filling a run's folder with simulated views or scenes. Work that was finished is never redone."""

import math
import multiprocessing
import os
import threading
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from tqdm import tqdm

from pointmac_ros.errors import InputError
from pointmac_ros.geometry.shapes import Shape
from pointmac_ros.tensor_files import TensorFormat
from pointmac_ros.training.meshes import fingerprint, held_out, read_meshes
from pointmac_ros.training.pack import PACK, Pack
from pointmac_ros.training.recipe import Recipe
from pointmac_ros.training.shards import VIEWS_PER_SPECIMEN, simulate_shard

SHARD = TensorFormat("shard of views", version=1)
_SHARD_SPECIMENS = 256


@dataclass(frozen=True)
class _Job:
    path: Path
    meshes: Sequence[Shape]
    procedural_share: float
    exact: bool
    specimens: int
    seed: tuple[int, ...]
    fingerprint: str

    def run(self) -> int:
        rng = np.random.default_rng(self.seed)
        shard = simulate_shard(self.meshes, self.procedural_share, self.specimens, rng, self.exact)
        tensors = {name: torch.from_numpy(array) for name, array in shard.items()}
        families = sorted({mesh.family for mesh in self.meshes})
        SHARD.write(self.path, tensors, families=families, meshes=self.fingerprint)
        return self.specimens * VIEWS_PER_SPECIMEN


def prepare_views(folder: Path, recipe: Recipe, workers: int) -> tuple[list[Path], list[Path]]:
    """The run's training and validation shards. With none missing, Open3D is not needed.

    Validation views show mesh families that training never sees or, with fewer than two
    families, new procedural shapes. An `exact` run validates on new views of its own meshes.
    """
    training = _shards(folder, "training", recipe.views)
    validation = _shards(folder, "validation", recipe.validation_views)
    shapes, meshes = _meshes_for(folder, recipe, [*validation, *training], SHARD)
    unseen = set() if recipe.exact else held_out(shapes)
    splits = [
        (validation, [s for s in shapes if recipe.exact or s.family in unseen], 0.0),
        (training, [s for s in shapes if s.family not in unseen], recipe.procedural_share),
    ]
    jobs = [
        _Job(path, sources, share, recipe.exact, specimens, (recipe.seed, split, index), meshes)
        for split, (shards, sources, share) in enumerate(splits)
        for index, (path, specimens) in enumerate(shards.items())
        if not path.exists()
    ]
    if jobs:
        _run(jobs, min(workers, len(jobs)))
    return list(training), list(validation)


def prepare_packs(folder: Path, recipe: Recipe) -> list[Path]:
    """The run's training and validation packs, which show different families of meshes."""
    paths = [folder / "scenes" / f"{split}.safetensors" for split in ("training", "validation")]
    shapes, meshes = _meshes_for(folder, recipe, paths, PACK)
    unseen = held_out(shapes)
    for index, path in enumerate(paths):
        if not path.exists():
            own = [shape for shape in shapes if (shape.family in unseen) == bool(index)]
            count = math.ceil(recipe.scenes / 10) if index else recipe.scenes
            rng = np.random.default_rng([recipe.seed, index])
            Pack.make(own, recipe.procedural_share, count, rng).save(path, meshes=meshes)
    return paths


def _meshes_for(
    folder: Path, recipe: Recipe, files: list[Path], kind: TensorFormat
) -> tuple[list[Shape], str]:
    """The recipe's meshes, unless all the files have been made already, and their fingerprint."""
    made = [path for path in files if path.exists()]
    meshes = fingerprint(Path(recipe.meshes)) if recipe.meshes else ""
    if meshes and made and kind.read(made[0])[1].get("meshes") != meshes:
        raise InputError(
            f"the meshes in {recipe.meshes} have changed since {folder} was started; "
            "choose another --out"
        )
    needed = recipe.meshes and made != files
    shapes = read_meshes(Path(recipe.meshes), recipe.units) if needed else []
    recipe.save(folder)  # only now, so that a mistyped folder of meshes is not held against a retry
    return shapes, meshes


def _shards(folder: Path, split: str, views: int) -> dict[Path, int]:
    """The shards that hold at least `views` views, and the number of specimens in each."""
    total = math.ceil(views / VIEWS_PER_SPECIMEN)
    return {
        folder / "views" / f"{split}-{index:04}.safetensors": min(_SHARD_SPECIMENS, total - start)
        for index, start in enumerate(range(0, total, _SHARD_SPECIMENS))
    }


def _run(jobs: list[_Job], workers: int) -> None:
    total = sum(job.specimens for job in jobs) * VIEWS_PER_SPECIMEN
    with tqdm(total=total, desc="simulating", unit="view") as progress:
        if workers == 1:
            for job in jobs:
                progress.update(job.run())
            return
        spawn = multiprocessing.get_context("spawn")  # torch's and Open3D's threads do not fork
        pool = ProcessPoolExecutor(workers, spawn, _start_worker)
        try:
            for views in pool.map(_Job.run, jobs):
                progress.update(views)
        finally:
            pool.shutdown(cancel_futures=True)


def _start_worker() -> None:
    torch.set_num_threads(1)
    threading.Thread(target=_exit_with_parent, daemon=True).start()


def _exit_with_parent() -> None:
    """A pool's workers would wait for ever for a parent that was killed."""
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
