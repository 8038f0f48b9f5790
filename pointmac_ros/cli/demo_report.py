"""What the demo shows of the node's answer: a table and a picture."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from scipy.spatial import KDTree

from pointmac_ros.cli.demo_scene import Scene
from pointmac_ros.files.picture import write_picture
from pointmac_ros.geometry.arrays import Floats
from pointmac_ros.messages.records import vectors
from pointmac_ros.pipeline.clustering import split
from pointmac_ros.ros.client import Reply


def print_report(scene: Scene, replies: Sequence[Reply], latencies: Sequence[float]) -> None:
    rows = [["object", "status", "steps", "measured", "inferred", "box (cm)"]]
    rows[0] += ["error before", "after"] if scene.surfaces else ["uncertainty"]
    rows += [_row(scene, reply) for reply in replies]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    print()
    for first, *rest in rows:
        print(first.ljust(widths[0]), *map(str.rjust, rest, widths[1:]), sep="  ")
    if scene.surfaces:
        print("\nError is the true surface's mean distance to the input, and to the answer.")
    else:
        print("\nA file has no true surface to give an error; uncertainty is the model's estimate.")
    latency = f"{1000 * np.median(latencies):.0f} ms"
    print(f"Latency from publishing to receiving: {latency} (median of {len(latencies)} frames)")


def draw(scene: Scene, replies: Sequence[Reply], path: Path) -> None:
    records = np.concatenate([reply.records for reply in replies])
    write_picture(path, records, sensor=np.zeros(3), up=_up(scene))


def _row(scene: Scene, reply: Reply) -> list[str]:
    label, status, steps, size, records = reply
    inferred = records[records["observed"] == 0]
    row = [f"{label} {scene.names.get(label, '')}", str(status), str(steps)]
    row += [str(len(records) - len(inferred)), str(len(inferred))]
    row += [" × ".join(f"{100 * side:.0f}" for side in size)]
    if not scene.surfaces:
        return [*row, _millimetres(inferred["uncertainty"]) if len(inferred) else "-"]
    clouds = scene.frame.points[scene.frame.labels == label], vectors(records)
    return row + [_millimetres(KDTree(cloud).query(scene.surfaces[label])[0]) for cloud in clouds]


def _millimetres(distances: Floats) -> str:
    return f"{1000 * distances.mean():.1f} mm"


def _up(scene: Scene) -> Floats:
    """For the picture only: gravity, else the support's normal, else what the axes suggest."""
    if scene.frame.up is not None:
        return scene.frame.up
    for cluster in split(scene.frame, scene.ignored).values():
        if cluster.support_plane is not None:
            return cluster.support_plane[:3]
    optical = scene.frame.points.mean(0).argmax() == 2
    return np.array([0.0, -1, 0] if optical else [0.0, 0, 1])
