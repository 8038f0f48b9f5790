"""Where known parts could lie in a frame: many starting poses, of which few are taken further."""

import itertools
from collections.abc import Sequence
from itertools import permutations, product
from typing import NamedTuple

import numpy as np

from pointmac_ros.completion.cluster import Cluster
from pointmac_ros.completion.result import Completion
from pointmac_ros.geometry.arrays import Floats, lengths
from pointmac_ros.geometry.clouds import span
from pointmac_ros.geometry.planes import heights
from pointmac_ros.geometry.poses import Pose, rotation_of
from pointmac_ros.geometry.registration import Prior, Target, register, register_each, residuals
from pointmac_ros.parts.part import KnownPart, even_rows, principal_pose, signature_of

_SHORTLIST = 8
_STARTS = 900  # shared by the shortlist
_SECOND_ROUND, _FINALISTS = 64, 5
_SCALES = 1.125 ** np.array([[0, 0, 0], [1, 1, 1], [-1, -1, -1], *np.eye(3), *-np.eye(3)])
_NOISE, _NOISE_PER_METRE = 0.0005, 0.0015


def _turns() -> Floats:
    """Those that swap principal axes, and then an even spiral through all rotations."""
    swaps = (
        np.eye(3)[list(order)] * signs
        for order in permutations(range(3))
        for signs in product([1, -1], repeat=3)
    )
    steps = np.arange(1, _STARTS)[:, None] / 1.2207440846 ** np.arange(1, 4) % 1
    radii, angles = np.sqrt([steps[:, 0], 1 - steps[:, 0]]).T, 2 * np.pi * steps[:, 1:]
    spiral = map(
        rotation_of, np.c_[radii * np.sin(angles), radii * np.cos(angles)][:, [0, 2, 1, 3]]
    )
    return np.array([*(swap for swap in swaps if np.linalg.det(swap) > 0), *spiral])


_TURNS = _turns()


class Observation:
    """An object as it is matched: even samples of its measured points and of its completion."""

    def __init__(self, cluster: Cluster, completion: Completion) -> None:
        self.cluster, self.completion = cluster, completion
        measured = completion.points[completion.observed]
        self.measured = measured[even_rows(measured, 256)]
        self.whole = completion.points[even_rows(completion.points, 256)]
        self.to_frame, self.sensor = principal_pose(self.whole), None
        distance = 5 * span(self.whole)
        if cluster.sensor_origin is not None:
            self.sensor = cluster.viewpoints[0]
            distance = float(lengths(self.sensor - self.to_frame.translation))
        self.noise = _NOISE + _NOISE_PER_METRE * distance

    def violations(self, points: Floats) -> Floats:
        """From 0 to 1: how far each of points (..., 3) is in free space or under the support."""
        flat, cluster = points.reshape(-1, 3), self.cluster
        depths = np.zeros(len(flat))
        if cluster.free_space is not None:
            depths = np.fmax(cluster.free_space.gaps(flat) - 3 * self.noise, 0)
        if cluster.support_plane is not None:
            depths = np.maximum(depths, -heights(flat, cluster.support_plane) - 5 * self.noise)
        return np.minimum(depths / (4 * self.noise), 1).reshape(points.shape[:-1])


class Candidate(NamedTuple):
    part: KnownPart
    pose: Pose
    """From the frame to the part."""


def find_candidates(
    seen: Observation, parts: Sequence[KnownPart], signatures: Floats
) -> list[Candidate]:
    """The best few, which differ from each other. The work hardly grows with the library."""
    wanted = signature_of(seen.whole)
    apart = lengths(signatures - wanted) / lengths(wanted)
    shortlist = [parts[n] for n in apart.argsort()[:_SHORTLIST] if apart[n] < 0.7]
    if not shortlist:
        return []
    # The completion's hidden side is only roughly right, but draws a far start to the right place.
    guide = np.concatenate([seen.measured[:24], seen.whole[:12]])
    weights = 0.85 ** np.arange(len(shortlist))
    poses, costs = [], []
    for part, share in zip(shortlist, weights / weights.sum(), strict=True):
        starts = np.tile(np.eye(4), (min(int(_STARTS * share), 400), 1, 1))
        starts[:, :3, :3] = _TURNS[: len(starts)]
        prior = Prior(0.08 * part.size, 1.0)
        poses.append(
            register_each(
                guide,
                part.target(seen.noise, True),
                starts @ seen.to_frame.inverse().matrix,
                prior,
                4,
            )
        )
        costs.append(_costs(seen, part, poses[-1], 32, 4 * seen.noise))

    second: list[tuple[float, KnownPart, Floats]] = []
    cut = np.sort(np.concatenate(costs))[:_SECOND_ROUND][-1]
    for part, found, cost in zip(shortlist, poses, costs, strict=True):
        best = found[cost.argsort()[: max(np.count_nonzero(cost <= cut), 3)]]
        best = register_each(
            seen.measured[:64], part.target(seen.noise, True), best, Prior(0.03 * part.size, 0.5), 7
        )
        second += zip(_costs(seen, part, best, 128, 2 * seen.noise), itertools.repeat(part), best)

    finalists: list[Candidate] = []
    second.sort(key=lambda entry: entry[0])
    # The poses of one symmetric part must not crowd out another part.
    best_of_each = {entry[1]: entry for entry in reversed(second)}.values()
    ranked = [*sorted(best_of_each, key=lambda entry: entry[0]), *second[1 : 4 * _FINALISTS]]
    for misfit, part, matrix in ranked:
        candidate = Candidate(part, Pose.from_matrix(matrix))
        if (
            len(finalists) < _FINALISTS
            and misfit < second[0][0] + 0.12
            and not any(_coincide(candidate, f, seen.noise) for f in finalists)
        ):
            finalists.append(candidate)
    return [refined(seen, candidate) for candidate in finalists]


def refined(seen: Observation, candidate: Candidate) -> Candidate:
    part, pose = candidate
    target = Target(part.points[:2048], part.normals[:2048], part.uncertainty[:2048] + seen.noise)
    return Candidate(
        part, register(seen.measured[:192], target, pose, Prior(2 * seen.noise, 0.2), rounds=4)
    )


def size_margins(seen: Observation, candidate: Candidate) -> tuple[float, float]:
    """By how much the part fits better than it would an eighth larger or smaller, as log ratios.

    The first is against other sizes, and the second against a stretch along one of its axes.
    """
    part, pose = candidate
    middle, starts = pose.apply(seen.measured.mean(0)), np.tile(np.eye(4), (len(_SCALES), 1, 1))
    starts[:, :3, :3], starts[:, :3, 3] = _SCALES[:, None] * np.eye(3), (1 - _SCALES) * middle
    target, prior = part.target(seen.noise, True), Prior(0.02 * part.size, 0.3)
    poses = register_each(seen.measured[:96], target, starts @ pose.matrix, prior, 7)
    costs = np.log(_costs(seen, part, poses, 192, seen.noise))
    return float(costs[1:3].min() - costs[0]), float(costs[3:].min() - costs[0])


def _costs(
    seen: Observation, part: KnownPart, poses: Floats, count: int, tolerance: float
) -> Floats:
    """For each pose: the misfit of the measured points and of the completion, and violations."""
    points = np.concatenate([seen.measured[:count], seen.whole[: count // 2]])
    distances, offsets, _ = residuals(points, part.target(seen.noise, True), poses)
    errors, measured = (
        np.maximum(np.abs(offsets), distances - 0.04 * part.size),
        len(seen.measured[:count]),
    )
    linear = poses[:, :3, :3]  # which may stretch
    errors /= np.cbrt(np.linalg.det(linear))[:, None]
    in_frame = (part.points[:count] - poses[:, None, :3, 3]) @ np.linalg.inv(linear).swapaxes(1, 2)
    return (
        np.minimum(errors[:, :measured] / (2 * tolerance), 1).mean(1)
        + 0.25 * np.minimum(errors[:, measured:] / (0.1 * part.size), 1).mean(1)
        + 1.5 * seen.violations(in_frame).mean(1)
    )


def _coincide(a: Candidate, b: Candidate, noise: float) -> bool:
    """Poses that a symmetry relates count as one."""
    if a.part is not b.part:
        return False
    pose = (b.pose @ a.pose.inverse()).matrix[None]
    distances, offsets, _ = residuals(a.part.points[:128], b.part.target(noise, True), pose)
    return bool(
        np.mean(np.maximum(np.abs(offsets), distances - 0.04 * a.part.size) > 2 * noise) < 0.05
    )
