"""Whole frames whose objects' true surfaces are known, through the pipeline."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
from tqdm import tqdm

from pointmac_ros.completion.cluster import Cluster
from pointmac_ros.completion.completer import Completer
from pointmac_ros.completion.postprocess import as_measured
from pointmac_ros.completion.result import Completion, Status
from pointmac_ros.errors import InputError
from pointmac_ros.formats.scan import naming
from pointmac_ros.geometry.depth_image import DepthImage
from pointmac_ros.pipeline.frame import Frame
from pointmac_ros.pipeline.pipeline import Pipeline
from pointmac_ros.pipeline.settings import Settings
from pointmac_ros.simulation.faults import bleeding_masks
from pointmac_ros.training.benchmarks.protocol import checked_cloud
from pointmac_ros.training.evaluation.cases import Case, archives_in, read_archive

_DROPOUT = 0.02  # of the pixels, in each of several draws


class KnownFrame(NamedTuple):
    frame: Frame
    cases: dict[int, Case]
    """By label. Their scans are the masked points, as the file has them."""


def read_frames(folder: Path, limit: int | None = None) -> list[KnownFrame]:
    return [_read_frame(path) for path in archives_in(folder, limit)]


def complete_frames(
    completer: Completer, frames: Sequence[KnownFrame], steps: int, bleed: bool, draws: int
) -> Iterator[tuple[Case, Completion]]:
    """An object that gets no answer counts as its masked points."""
    settings = Settings(tracking=False, budget_ms=0, threads=0, steps=steps)
    pipeline, rng = Pipeline(settings, completer=completer), np.random.default_rng(0)
    for frame, cases in tqdm(draws * list(frames), "completing", unit="frame", leave=False):
        assert isinstance(frame.data, DepthImage) and frame.labels is not None
        depth = frame.data.depth * (rng.random(frame.labels.shape) >= _DROPOUT * (draws > 1))
        labels = bleeding_masks(frame.labels, rng) if bleed else frame.labels
        drawn = replace(frame, data=DepthImage(depth, frame.data.camera), labels=labels)
        answers = {item.label: item.completion for item in pipeline.complete(drawn)}
        for label, case in cases.items():
            yield case, answers.get(label) or as_measured(case.scan, Status.TOO_FEW_POINTS)


def _read_frame(path: Path) -> KnownFrame:
    arrays = read_archive(path)
    known = [int(found[1]) for key in arrays if (found := re.fullmatch(r"truth_(\d+)", key))]
    with naming(path):
        if not known or not arrays.keys() >= {"depth", "K", "labels"}:
            raise InputError("it must hold `depth`, `K`, `labels`, and `truth_N` for some label N")
        frame = Frame.from_depth(
            arrays["depth"], arrays["K"], arrays["labels"], up=arrays.get("up")
        )
        assert isinstance(frame.data, DepthImage) and frame.labels is not None
        cases = {}
        for label in known:
            if not len(pixels := np.flatnonzero((frame.labels == label) & (frame.data.depth > 0))):
                raise InputError(f"it has `truth_{label}`, but no measured pixel has that label")
            name = str(np.asarray(arrays.get(f"name_{label}", "object")).astype(str))
            surface = checked_cloud(arrays[f"truth_{label}"], f"truth_{label}")
            cases[label] = Case(
                Cluster(frame.data.points(pixels)), name, f"{path} {label}", surface
            )
    return KnownFrame(frame, cases)
