"""What one object of a frame can tell about another that looks like it, as in a bin of one part."""

import math
from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property

import numpy as np

from pointmac_ros.completion.result import Completion
from pointmac_ros.geometry.arrays import Floats
from pointmac_ros.model.batch import REFERENCE_POINTS
from pointmac_ros.parts.part import KnownPart, even_rows, signature_of
from pointmac_ros.parts.recognition import judged
from pointmac_ros.parts.search import Candidate, Observation, find_candidates

_MOST_APART = 0.25  # two signatures, as a share of one
_MOST_DOUBT = 0.9  # of a lookalike, as a share of the object's own
_MOST_TRIED = 3
_SURE = 2.5  # log odds
_MATCHED_POINTS = 1024


class Instance:
    """A completed object, as others are compared with it."""

    def __init__(self, completion: Completion) -> None:
        self._completion = replace(completion)  # so that a cache can hold the original weakly
        rows = even_rows(completion.points, 256)
        self.signature = signature_of(completion.points[rows]).tolist()
        self.doubt = float(completion.uncertainty[rows].mean())
        """The stated error of its whole surface, in metres."""

    @cached_property
    def part(self) -> KnownPart:
        whole = self._completion
        rows = even_rows(whole.points, _MATCHED_POINTS)
        points, normals = whole.points[rows], whole.normals[rows]
        return KnownPart.of("", points, normals, whole.uncertainty[rows], whole.observed[rows])

    def lookalikes(self, others: Iterable["Instance"]) -> list["Instance"]:
        """The few of about its shape that are surest of theirs, and surer than it is."""
        reach = _MOST_APART * math.hypot(*self.signature)
        alike = [
            other
            for other in others
            if other.doubt < _MOST_DOUBT * self.doubt
            and math.dist(other.signature, self.signature) < reach
        ]
        return sorted(alike, key=lambda other: other.doubt)[:_MOST_TRIED]


def find_reference(seen: Observation, lookalikes: list[Instance]) -> Floats | None:
    """As `Cluster.reference`: one of them that fits the cluster and its frame.

    Unrelated objects often fit passably by chance, so a fit must be sure, or not the only one.
    """
    passable = None
    for part in (other.part for other in lookalikes):
        candidates = find_candidates(seen, [part], part.signature[None])
        if not candidates or not (match := judged(seen, candidates[0])).is_accepted:
            continue
        if match.log_odds > _SURE:
            return _laid_on(match.candidate)
        if passable:
            return _laid_on(passable)
        passable = match.candidate
    return None


def _laid_on(candidate: Candidate) -> Floats:
    part, pose = candidate
    rows = np.c_[part.points, part.normals, part.uncertainty][:REFERENCE_POINTS]
    return pose.inverse().apply_to_surface(rows)
