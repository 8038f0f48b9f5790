"""The scene that the demo sends, simulated or the user's, and what it shows of the answer."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from scipy.spatial import KDTree

from pointmac_ros.cli.tables import centimetres, millimetres, print_table
from pointmac_ros.completion.result import mean_over_surface
from pointmac_ros.errors import InputError
from pointmac_ros.files.job import Job
from pointmac_ros.files.picture import apparent_up, write_picture
from pointmac_ros.files.scenes import cloud_frame
from pointmac_ros.formats.clouds import READERS, read_scan
from pointmac_ros.formats.records import vectors
from pointmac_ros.formats.scan import naming
from pointmac_ros.formats.units import METRES_IN
from pointmac_ros.geometry.arrays import Floats
from pointmac_ros.pipeline.clusters import find_objects
from pointmac_ros.pipeline.frame import Frame
from pointmac_ros.pipeline.settings import Settings
from pointmac_ros.ros.client import Reply
from pointmac_ros.simulation.tabletop import simulate_tabletop

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Scene:
    frame: Frame
    """With the sensor at its origin, which is where the node assumes it."""
    ignored: list[int]
    names: dict[int, str] = field(default_factory=dict)
    surfaces: dict[int, Floats] = field(default_factory=dict)


def load_scene(path: Path | None, seed: int, ignored: list[int] | None) -> Scene:
    if path is None:
        frame, names, surfaces = simulate_tabletop(seed)
        return Scene(frame, [0, *(ignored or [])], names, surfaces)
    scan = read_scan(path, suffix="" if path.suffix.lower() in READERS else ".pcd")
    with naming(path):
        given = {"input": "labels"} | ({} if ignored is None else {"ignore_labels": [-1, *ignored]})
        job, stored = cloud_frame(scan, METRES_IN[scan.units], Job(given))
        if stored.sources:
            log.info("%s has no label, cluster_id or cluster field, so it is one object", path)
        if not find_objects(stored, job.settings()):
            raise InputError("it holds no finite point of any object")
    points = stored.points - (0 if stored.sensor_origin is None else stored.sensor_origin)
    return Scene(Frame(points, stored.labels), list(job.settings().ignore_labels))


def print_report(scene: Scene, replies: Sequence[Reply], latencies: Sequence[float]) -> None:
    rows = [["object", "status", "steps", "measured", "inferred", "box (cm)"]]
    rows[0] += ["error before", "after"] if scene.surfaces else ["uncertainty"]
    rows += [_row(scene, reply) for reply in replies]
    print()
    print_table(rows)
    if scene.surfaces:
        print("\nError is the true surface's mean distance to the measured points, and to all.")
    else:
        print("\nA file has no true surface to give an error; uncertainty is the model's estimate.")
    latency = f"{1000 * np.median(latencies):.0f} ms"
    print(f"Latency from publishing to receiving: {latency} (median of {len(latencies)} frames)")


def draw(scene: Scene, replies: Sequence[Reply], path: Path) -> None:
    records = np.concatenate([reply.records for reply in replies])
    objects = find_objects(scene.frame, Settings(ignore_labels=tuple(scene.ignored)))
    supports = (item.cluster.support_plane for item in objects)
    write_picture(
        path, records, np.zeros(3), apparent_up(scene.frame.up, supports, scene.frame.points)
    )


def _row(scene: Scene, reply: Reply) -> list[str]:
    label, status, steps, size, records = reply
    inferred = records[records["observed"] == 0]
    row = [f"{label} {scene.names.get(label, '')}", str(status), str(steps)]
    row += [str(len(records) - len(inferred)), str(len(inferred))]
    row += [centimetres(size)]
    if not scene.surfaces:
        uncertainty = mean_over_surface(inferred["uncertainty"])
        return [*row, millimetres(uncertainty) if len(inferred) else "-"]
    clouds = vectors(records[records["observed"] > 0]), vectors(records)
    return row + [
        millimetres(KDTree(cloud).query(scene.surfaces[label])[0].mean()) for cloud in clouds
    ]
