"""The scene that the demo sends: simulated, or the user's."""

import logging
from dataclasses import dataclass, field
from pathlib import Path

from pointmac_ros.errors import InputError
from pointmac_ros.files.framing import frame_from, table_labels
from pointmac_ros.files.placement import Placement
from pointmac_ros.files.reading import READERS, read_scan
from pointmac_ros.files.scan import naming
from pointmac_ros.files.units import METRES_IN
from pointmac_ros.geometry.arrays import Floats
from pointmac_ros.pipeline.clustering import split, valid_points
from pointmac_ros.pipeline.frame import Frame
from pointmac_ros.pipeline.settings import Settings
from pointmac_ros.training.simulator.tabletop import TABLE_LABEL, simulate_tabletop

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
        tabletop = simulate_tabletop(seed)
        return Scene(
            tabletop.frame, [TABLE_LABEL, *(ignored or [])], tabletop.names, tabletop.surfaces
        )
    scan = read_scan(path, suffix="" if path.suffix.lower() in READERS else ".pcd")
    with naming(path):
        stored = frame_from(scan, METRES_IN[scan.units], Placement(), Settings(), log.warning)
        points, labels = valid_points(stored)
        if labels is None:
            log.info("%s has no label, cluster_id or cluster field, so it is one object", path)
        frame = Frame(points - stored.viewpoint, labels)
        ignored = [-1, *(table_labels(frame) if ignored is None else ignored)]
        if not split(frame, ignored):
            raise InputError("it holds no finite point of any object")
    return Scene(frame, ignored)
