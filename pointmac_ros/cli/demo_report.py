"""What the demo shows of the node's answer: a table and a picture."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from scipy.spatial import KDTree

from pointmac_ros.cli.demo_scene import Scene
from pointmac_ros.cli.tables import centimetres, print_table
from pointmac_ros.files.picture import apparent_up, write_picture
from pointmac_ros.geometry.arrays import Floats
from pointmac_ros.messages.records import vectors
from pointmac_ros.pipeline.clustering import split
from pointmac_ros.ros.client import Reply


def print_report(scene: Scene, replies: Sequence[Reply], latencies: Sequence[float]) -> None:
    rows = [["object", "status", "steps", "measured", "inferred", "box (cm)"]]
    rows[0] += ["error before", "after"] if scene.surfaces else ["uncertainty"]
    rows += [_row(scene, reply) for reply in replies]
    print()
    print_table(rows)
    if scene.surfaces:
        print("\nError is the true surface's mean distance to the input, and to the answer.")
    else:
        print("\nA file has no true surface to give an error; uncertainty is the model's estimate.")
    latency = f"{1000 * np.median(latencies):.0f} ms"
    print(f"Latency from publishing to receiving: {latency} (median of {len(latencies)} frames)")


def draw(scene: Scene, replies: Sequence[Reply], path: Path) -> None:
    records = np.concatenate([reply.records for reply in replies])
    supports = (cluster.support_plane for cluster in split(scene.frame, scene.ignored).values())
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
        return [*row, _millimetres(inferred["uncertainty"]) if len(inferred) else "-"]
    clouds = scene.frame.points[scene.frame.labels == label], vectors(records)
    return row + [_millimetres(KDTree(cloud).query(scene.surfaces[label])[0]) for cloud in clouds]


def _millimetres(distances: Floats) -> str:
    return f"{1000 * distances.mean():.1f} mm"
