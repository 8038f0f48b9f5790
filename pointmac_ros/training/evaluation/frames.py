"""Whole frames whose objects' true surfaces are known: from files, or simulated."""

import re
from itertools import cycle
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pointmac_ros.completion.cluster import Cluster
from pointmac_ros.errors import InputError
from pointmac_ros.formats.scan import naming
from pointmac_ros.geometry.arrays import Floats
from pointmac_ros.geometry.depth_image import DepthImage
from pointmac_ros.pipeline.frame import Frame
from pointmac_ros.training.benchmarks.protocol import checked_cloud
from pointmac_ros.training.drawn_views import shoot
from pointmac_ros.training.evaluation.cases import Case, archives_in, read_archive
from pointmac_ros.training.pack import Pack

_FEWEST_POINTS = 200  # of a simulated object that is scored


class KnownFrame(NamedTuple):
    frame: Frame
    cases: dict[int, Case]
    """By label. Their scans are the masked points, as the file has them."""


def read_frames(folder: Path, limit: int | None = None) -> list[KnownFrame]:
    return [_read_frame(path) for path in archives_in(folder, limit)]


def frames_of(pack: Pack, views: int) -> list[KnownFrame]:
    """Of its scenes, each through a random camera and segmenter. Enough to show so many objects."""
    rng, scenes = np.random.default_rng(0), cycle(pack.scenes)
    frames: list[KnownFrame] = []
    while views > 0:
        scene = next(scenes)
        frame, objects, _ = shoot(scene, rng)
        cases = {}
        for label, item in enumerate(objects, 1):
            if len(points := _masked_points(frame, label)) >= _FEWEST_POINTS:
                subject = f"{len(frames)} {label}"
                cases[label] = Case(Cluster(points), scene.kind, subject, item.surface()[0])
        frames.append(KnownFrame(frame, cases))
        views -= len(cases)
    return frames


def _masked_points(frame: Frame, label: int) -> Floats:
    assert isinstance(frame.data, DepthImage) and frame.labels is not None
    return frame.data.points(np.flatnonzero((frame.labels == label) & (frame.data.depth > 0)))


def _read_frame(path: Path) -> KnownFrame:
    arrays = read_archive(path)
    known = [int(found[1]) for key in arrays if (found := re.fullmatch(r"truth_(\d+)", key))]
    with naming(path):
        if not known or not arrays.keys() >= {"depth", "K", "labels"}:
            raise InputError("it must hold `depth`, `K`, `labels`, and `truth_N` for some label N")
        frame = Frame.from_depth(
            arrays["depth"], arrays["K"], arrays["labels"], up=arrays.get("up")
        )
        cases = {}
        for label in known:
            if not len(points := _masked_points(frame, label)):
                raise InputError(f"it has `truth_{label}`, but no measured pixel has that label")
            name = str(np.asarray(arrays.get(f"name_{label}", "object")).astype(str))
            surface = checked_cloud(arrays[f"truth_{label}"], f"truth_{label}")
            cases[label] = Case(Cluster(points), name, f"{path} {label}", surface)
    return KnownFrame(frame, cases)
