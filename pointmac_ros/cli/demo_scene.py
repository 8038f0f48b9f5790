"""The scene that the demo sends: simulated, or the user's."""

import logging
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from pointmac_ros.errors import InputError
from pointmac_ros.files.pcd import read_pcd
from pointmac_ros.geometry.arrays import Floats
from pointmac_ros.pipeline.clustering import split, support_labels, valid_points
from pointmac_ros.pipeline.frame import Frame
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
    stored = read_pcd(path)
    points, labels = valid_points(stored)
    frame = Frame(
        points - (np.zeros(3) if stored.sensor_origin is None else stored.sensor_origin), labels
    )
    if labels is None:
        log.info("%s has no label, cluster_id or cluster field, so it is taken as one object", path)
    try:
        if ignored is None:
            support = support_labels(frame)
            ignored = support
            if support:
                log.info(
                    "Taking labels %s as the table or floor; --ignore-labels overrides that",
                    support,
                )
        ignored = [-1, *ignored]
        if not split(frame, ignored):
            raise InputError("it holds no finite point of any object")
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    return Scene(frame, ignored)
