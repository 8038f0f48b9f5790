"""Clusters whose truth is known: real scans from files, and simulated views."""

import zipfile
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import numpy.typing as npt
from numpy.random import Generator

from pointmac_ros.completion.cluster import Cluster
from pointmac_ros.errors import InputError, one_line
from pointmac_ros.geometry.arrays import Floats, Ints, lengths, unit
from pointmac_ros.training.benchmarks.protocol import checked_cloud
from pointmac_ros.training.dataset import Views
from pointmac_ros.training.preparation import SHARD
from pointmac_ros.training.shards import VIEWS_PER_SPECIMEN

_SHIFT_NOISE, _SHIFT_HOLE = 0.015, 0.3


class Case(NamedTuple):
    scan: Cluster
    category: str
    subject: str
    surface: Floats | None
    box: Floats | None = None
    """Centre, size and yaw about z, for a scan without a true surface."""

    def redrawn(self, rng: Generator) -> "Case":
        """Nine tenths of its points, in another order."""
        order = rng.permutation(len(self.scan.points))
        return self._replace(scan=self.scan.take(order[: round(0.9 * len(order))]))

    def shifted(self, rng: Generator) -> "Case":
        """As a worse sensor would see it: with noise along the rays, and a large hole."""
        points, origins = self.scan.points, self.scan.sensor_origin
        rays = unit(rng.normal(size=points.shape) if origins is None else points - origins)
        noise = rng.normal(0, _SHIFT_NOISE * diagonal(points), (len(points), 1))
        noisy = self.scan.replace(points=points + noise * rays)
        kept = lengths(points - rng.choice(points)).argsort()[int(_SHIFT_HOLE * len(points)) :]
        return self._replace(scan=noisy.take(np.sort(kept)))


def diagonal(points: Floats) -> float:
    return float(lengths(np.ptp(points, axis=0)))


def spread(count: int, limit: int | None) -> Ints:
    """Rising indices of `limit` of `count` samples, the same ones every time."""
    return np.sort(np.random.default_rng(0).permutation(count)[:limit])


def archives_in(folder: Path, limit: int | None) -> list[Path]:
    paths = sorted(path for path in folder.rglob("*") if path.suffix.lower() == ".npz")
    if not paths:
        raise InputError(f"expected .npz files under {folder}; docs/evaluation.md gives their keys")
    return [paths[index] for index in spread(len(paths), limit)]


def read_archive(path: Path) -> dict[str, npt.NDArray[Any]]:
    try:
        with np.load(path, allow_pickle=False) as file:
            return dict(file)
    except (ValueError, EOFError, TypeError, zipfile.BadZipFile) as error:
        raise InputError(f"{path} is not a NumPy archive of plain arrays") from error


def read_scans(folder: Path, limit: int | None = None) -> list[Case]:
    cases = [_read_scan(path) for path in archives_in(folder, limit)]
    if len({case.surface is None for case in cases}) > 1:
        raise InputError(
            f"{folder} mixes scans that have `complete` with ones that have only `box`"
        )
    return cases


def shows_unseen_families(run: Path) -> bool:
    """If not, the run had too few families of meshes, and its validation shapes are procedural."""
    return bool(SHARD.read(run / "views/validation-0000.safetensors")[1]["families"])


def read_views(run: Path, limit: int | None = None) -> list[Case]:
    """The views that a training run kept aside, with every hint that a robot could have."""
    paths = sorted(run.glob("views/validation-*.safetensors"))
    if not paths:
        raise InputError(f"expected the file {run / 'views/validation-0000.safetensors'}")
    views, cases = Views(paths), []
    for index in spread(len(views), limit):
        (scan, surface, _), size = views.as_simulated(index)
        distinct = np.sort(np.unique(scan.points, axis=0, return_index=True)[1])
        category = "under 0.6 m" if size < 0.6 else "0.6 to 3 m" if size < 3 else "over 3 m"
        cases.append(Case(scan.take(distinct), category, str(index // VIEWS_PER_SPECIMEN), surface))
    return cases


def _read_scan(path: Path) -> Case:
    arrays = read_archive(path)
    if "points" not in arrays or not arrays.keys() & {"complete", "box"}:
        raise InputError(f"{path} must hold `points`, and `complete` or `box`")
    try:
        origin, up, plane = map(arrays.get, ("sensor_origin", "up", "support_plane"))
        scan = Cluster(arrays["points"], origin, up, plane).finite()
        checked_cloud(scan.points, "points")
        surface = checked_cloud(arrays["complete"], "complete") if "complete" in arrays else None
        box = arrays["box"].astype(np.float64).reshape(7) if surface is None else None
        if box is not None and not (np.isfinite(box).all() and (box[3:6] > 0).all()):
            raise InputError("box must be finite, with sizes above zero")
        label, subject = (
            str(np.asarray(arrays.get(key, default)).astype(str))
            for key, default in (("label", "object"), ("track", str(path)))
        )
    except ValueError as error:
        raise InputError(f"{path}: {one_line(error)}") from error
    return Case(scan, label, subject, surface, box)
