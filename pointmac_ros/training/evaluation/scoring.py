"""Scoring what the completer answers, measured and inferred points together."""

import logging
from collections import Counter
from collections.abc import Sequence

import numpy as np
from scipy.stats import spearmanr

from pointmac_ros.completion.result import Completion, Status
from pointmac_ros.geometry.arrays import Floats
from pointmac_ros.training.evaluation.cases import Case, diagonal
from pointmac_ros.training.evaluation.metrics import Distances, distances, overlap
from pointmac_ros.training.evaluation.report import Report, Score

_RECTANGLE = np.array([[-0.5, -0.5], [0.5, -0.5], [0.5, 0.5], [-0.5, 0.5]])

log = logging.getLogger(__name__)


def varied(cases: Sequence[Case], shift: bool, draws: int) -> list[Case]:
    """One draw of its points can move a small set's mean by more than adaptation does."""
    rng = np.random.default_rng(0)
    cases = [case.shifted(rng) if shift else case for case in cases]
    if draws == 1:
        return list(cases)
    return [case.redrawn(np.random.default_rng(draw)) for case in cases for draw in range(draws)]


def score(cases: Sequence[Case], results: Sequence[Completion], in_metres: bool) -> Report:
    """Errors come first in millimetres or, for a set of very mixed sizes, relative to the size."""
    for status, count in Counter(result.status for result in results).items():
        if status != Status.COMPLETED:
            hint = "; are they in metres?" if status == Status.TOO_LARGE else ""
            log.warning(
                "%d of %d are %s, and scored as measured%s", count, len(cases), status, hint
            )
    return Report(
        [
            Score(case.category, _metrics(case, result, in_metres), subject=case.subject)
            for case, result in zip(cases, results, strict=True)
        ]
    )


def calibration(cases: Sequence[Case], results: Sequence[Completion]) -> dict[str, float]:
    """How well uncertainty foretells the error of points that lie well away from the scan."""
    rows = [np.zeros((0, 3))]
    for case, result in zip(cases, results, strict=True):
        if case.surface is not None:
            away, error = (distances(result.points, to) for to in (case.scan.points, case.surface))
            rows.append(np.c_[result.uncertainty, away, error][away > diagonal(case.surface) / 50])
    stated, away, error = np.concatenate(rows).T
    if not stated.any():
        return {}
    return {
        "rank correlation": float(spearmanr(stated, error)[0]),
        "that of distance from the scan": float(spearmanr(away, error)[0]),
        "stated over true": float(stated.mean() / error.mean()),
    }


def _metrics(case: Case, result: Completion, in_metres: bool) -> dict[str, float]:
    if case.surface is None:
        label, box = np.asarray(case.box), result.box
        heading = np.arctan2(box.rotation[1, 0], box.rotation[0, 0])
        found = _footprint(box.center - label[:3], box.size, heading)
        return {"1 - box IoU": 1 - overlap(found, _footprint(np.zeros(3), label[3:], label[6]))}
    size = diagonal(case.surface)
    # One point a voxel, or the densely measured side would outvote the inferred one.
    voxels = np.floor(result.points / (size / 100)).astype(np.int64)
    even = result.points[np.unique(voxels, axis=0, return_index=True)[1]]
    apart = Distances.between(even, case.surface)
    errors = [("CD-l1 mm", 1e3 * apart.cd_l1), ("CD-l1 % of size", 100 * apart.cd_l1 / size)]
    f_score = apart.f_score(0.05 if size > 0.6 else 0.01)
    return {**dict(errors if in_metres else errors[::-1]), "F-score": f_score}


def _footprint(centre: Floats, size: Floats, yaw: float) -> Floats:
    cos, sin = np.cos(yaw), np.sin(yaw)
    return centre[:2] + (_RECTANGLE * size[:2]) @ np.array([[cos, sin], [-sin, cos]])
