"""Whether an object is a known part and, if so, the completion that the part gives it."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from pointmac_ros.completion.result import Completion
from pointmac_ros.geometry.arrays import dots, unit
from pointmac_ros.geometry.boxes import box_along, lengthwise, tight_axes
from pointmac_ros.geometry.object_frame import ObjectFrame
from pointmac_ros.geometry.registration import residuals
from pointmac_ros.geometry.sampling import subsample
from pointmac_ros.geometry.search import count_near, distances_to, nearest_rows
from pointmac_ros.parts.library import Library
from pointmac_ros.parts.search import Candidate, Observation, find_candidates, refined, size_margins

_GAP = 0.012  # of the part's size: a point of it nearer than this to a measured one adds nothing
_MOST_VIOLATING, _MOST_UNEXPLAINED = 0.12, 0.2
_CLEAR_MARGIN = 0.4  # a larger one must not outweigh what speaks against a part
# In log odds.
_EQUAL_ODDS, _RULED_OUT = 0.7, -20.0


class Evidence(NamedTuple):
    """What speaks for and against a candidate. Each is scaled to about one."""

    against_network: float
    """The log of the measured points' misfit over the network's own."""
    unexplained: float
    """The root of the share of measured points that lie off the part."""
    violations: float
    """The root of the share of the part that lies in free space or under the support."""
    unclaimed: float
    """The root of the share of the part's visible surface that is not in the mask."""
    disagreement: float
    """The log distance between the part and the network's answer, as a share of its size."""
    size_margin: float
    """The log of its cost at another size over its own."""
    stretch_margin: float
    """The same for a stretch along one axis, if negative: a hidden end fits at any length."""
    bias: float = 1.0

    @property
    def is_possible(self) -> bool:
        """However well the rest of it fits."""
        return self.violations**2 < _MOST_VIOLATING and self.unexplained**2 < _MOST_UNEXPLAINED


WEIGHTS = Evidence(-2.03, -1.54, 0.00, -0.20, -2.15, 4.55, 9.58, 2.14)
"""Of the log odds. `scripts/fit_recognition.py` fits them on simulated scenes with strangers."""


class Match(NamedTuple):
    candidate: Candidate
    log_odds: float
    misfit: float
    """Metres."""
    rivals: list[Candidate]
    """Other poses and parts that fit as well."""

    @property
    def is_accepted(self) -> bool:
        return self.log_odds > 0

    @property
    def score(self) -> float:
        return float(1 / (1 + np.exp(-self.log_odds)))


def best_match(seen: Observation, library: Library, hint: Candidate | None = None) -> Match | None:
    """A `hint` that still holds is kept, so that a symmetric part's pose does not spin."""
    if hint and (match := judged(seen, refined(seen, hint))).is_accepted:
        return match
    matches = [judged(seen, c) for c in find_candidates(seen, library.parts, library.signatures)]
    if not matches:
        return None
    best, *others = sorted(matches, key=lambda match: -match.log_odds)
    equal = [m.candidate for m in others if m.log_odds > max(best.log_odds - _EQUAL_ODDS, 0)]
    return best._replace(rivals=equal)


def evidence_for(seen: Observation, candidate: Candidate) -> tuple[Evidence, float]:
    """Also the misfit, in metres."""
    (part, pose), noise, completion = candidate, seen.noise, seen.completion
    target, points = part.target(noise), np.concatenate([seen.measured, seen.whole[:128]])
    (distances,), (offsets,), (nearest,) = residuals(points, target, pose.matrix[None])
    errors, count = np.maximum(np.abs(offsets), distances - part.spacing), len(seen.measured)
    own = np.maximum(errors[:count] - part.uncertainty[nearest[:count]] / 2, 0)
    misfit = float(np.minimum(own, 3 * noise).mean()) + 1e-5

    surface = pose.inverse().apply(part.points[:384])
    unclaimed = 0.0
    if (free_space := seen.cluster.free_space) is not None:
        measured = subsample(completion.points[completion.observed], 1024)
        covered = count_near(surface, measured, 0.03 * part.size + noise, 1) > 0
        facing = (
            dots(pose.inverse().turn(part.normals[:384]), unit(free_space.origin - surface)) > 0.3
        )
        visible = facing & (np.abs(free_space.gaps(surface)) < 3 * noise)
        unclaimed = float(np.sum(visible & ~covered) / max(visible.sum(), 1))
    whole = subsample(completion.points, 1024)
    apart = errors[count:].mean() + distances_to(surface, whole).mean()
    size_margin, stretch_margin = size_margins(seen, candidate)
    return Evidence(
        against_network=float(np.log(misfit / (completion.uncertainty[0] + 0.1 * noise))),
        unexplained=float(np.sqrt(np.mean(own > 2.5 * noise))),
        violations=float(np.sqrt(np.mean(seen.violations(surface) * part.measured[:384]))),
        unclaimed=float(np.sqrt(unclaimed)),
        disagreement=float(np.log(apart / part.size * 20)),
        size_margin=min(size_margin, _CLEAR_MARGIN),
        stretch_margin=min(stretch_margin, 0),
    ), misfit


def completed_by(match: Match, seen: Observation, samples: int) -> tuple[Completion, bool]:
    """The measured points with the part's hidden side, and whether it is clear which part it is.

    Where rivals disagree, the network's points stay, and are at least that uncertain.
    """
    (part, pose), result = match.candidate, seen.completion
    count, to_frame = 2 * samples, pose.inverse()
    surface, measured = to_frame.apply(part.points[:count]), result.points[result.observed]
    apart, is_clear = np.zeros(len(surface)), True
    for rival in match.rivals:
        (distances,), (offsets,), _ = residuals(
            surface, rival.part.target(0), rival.pose.matrix[None]
        )
        errors = np.maximum(np.abs(offsets), distances - rival.part.spacing)
        apart, is_clear = np.maximum(apart, errors), is_clear and rival.part is part
    disputed = apart > 0.04 * part.size + seen.noise
    new = (
        ~disputed
        & (count_near(surface, measured, _GAP * part.size, 1) == 0)
        & (seen.violations(surface) < 1)
    )
    nearest = nearest_rows(result.points, surface)
    old = result.observed | disputed[nearest]
    widened = np.where(
        result.observed, result.uncertainty, np.maximum(result.uncertainty, apart[nearest] / 2)
    )
    fitted = 1.5 * match.misfit + part.spacing / 4 + part.uncertainty[:count] + apart / 2
    points = np.concatenate([result.points[old], surface[new]])
    observed = np.append(result.observed[old], np.zeros(new.sum(), bool))
    frame = ObjectFrame.fit(points, seen.cluster.vertical, None)
    axes = tight_axes(points, frame, upright=seen.cluster.vertical is not None)
    return replace(
        result,
        points=points,
        observed=observed,
        normals=np.concatenate([result.normals[old], to_frame.turn(part.normals[:count][new])]),
        uncertainty=np.append(widened[old], fitted[new]),
        box=lengthwise(box_along(axes, points, observed)),
    ), is_clear


def judged(seen: Observation, candidate: Candidate) -> Match:
    evidence, misfit = evidence_for(seen, candidate)
    log_odds = float(np.dot(evidence, WEIGHTS)) if evidence.is_possible else _RULED_OUT
    return Match(candidate, log_odds, misfit, [])
