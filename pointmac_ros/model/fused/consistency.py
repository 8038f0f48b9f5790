"""The gradient of the geometric losses. Only positions get one."""

from typing import NamedTuple

import numpy as np

from pointmac_ros.geometry.arrays import Floats, Ints
from pointmac_ros.geometry.compiling import kernel, loose_kernel
from pointmac_ros.geometry.neighbours import nearest_columns
from pointmac_ros.model import consistency
from pointmac_ros.model.batch import GLOBAL_FEATURES
from pointmac_ros.model.consistency import (
    ALONG_RAY,
    MEASURED,
    MOST_LOG_WEIGHT,
    NOISE,
    PREDICTED,
    RAY_RADIUS,
    SPACING,
)
from pointmac_ros.model.fused.activations import exp
from pointmac_ros.model.fused.encoder import Scan
from pointmac_ros.model.fused.layers import MLP, apply_mlp, members
from pointmac_ros.model.fused.matrices import first_columns, flipped, matrix_of
from pointmac_ros.model.fused.patches import sampled, sampled_back, terms_for

Vector = tuple[float, float, float]


class _Violations(NamedTuple):
    violations: Floats
    """(kinds, points)"""
    features: Floats
    """(features, points), with room below for the global_features."""
    slopes: Floats
    """(kinds, points, 3): how each violation grows as its sample moves."""
    samples: Ints
    """(points,): which sample that is."""


class _LossWeights(NamedTuple):
    level: Floats
    judge: MLP


class Comparison:
    """A surface beside its scan."""

    def __init__(self, scan: Scan, coefficients: Floats) -> None:
        self.scan, self.coefficients = scan, coefficients
        self.terms = terms_for(PREDICTED, len(coefficients))
        self.surface, self.fit, self.misfit = _compare(scan, coefficients, self.terms)


class Consistency:
    def __init__(self, twin: consistency.Consistency) -> None:
        self._fit, self._space, *self._reference = (
            _LossWeights(matrix_of(weighting.level), MLP.of(weighting.judge))
            for weighting in (twin.fit, twin.space, *members(twin.reference))
        )

    def gradient(self, compared: Comparison) -> Floats:
        """Of the coefficients' positions."""
        scan, surface = compared.scan, compared.surface
        found = [(self._fit, compared.fit), (self._space, _space(scan, surface))]
        if self._reference and scan.has_reference:
            ways = _apart(surface, scan.reference, True), _apart(scan.reference, surface, False)
            found += zip(self._reference, ways, strict=True)
        pulls = np.zeros((surface.shape[1], 3), np.float32)
        for weighting, violations in found:
            _pull(pulls, weighting, violations, scan.global_features)
        return sampled_back(compared.terms, pulls)


@kernel
def _compare(scan: Scan, coefficients: Floats, terms: Floats) -> tuple[Floats, _Violations, float]:
    surface = flipped(sampled(coefficients, terms))
    fit, total = _fit(first_columns(scan.points, np.int64(MEASURED)), scan.rays, surface), 0.0
    for violation in fit.violations.ravel():
        total += np.sqrt(violation**2 + NOISE**2)
    return surface, fit, total / fit.violations.size - NOISE


@kernel
def _pull(
    pulls: Floats, weighting: _LossWeights, found: _Violations, global_features: Floats
) -> None:
    violations, features, slopes, samples = found
    for index in range(GLOBAL_FEATURES):
        features[index - GLOBAL_FEATURES] = global_features[index]
    judged, _ = apply_mlp(weighting.judge, features)
    for kind in range(len(violations)):
        for i, violation in enumerate(violations[kind]):
            weight = exp(
                min(weighting.level[kind, 0] + judged[kind, i], np.float32(MOST_LOG_WEIGHT))
            )
            force = weight * violation / np.sqrt(violation**2 + NOISE**2) / len(samples)
            for axis in range(3):
                pulls[samples[i], axis] += force * slopes[kind, i, axis]


@kernel
def _fit(hits: Floats, rays: Floats, surface: Floats) -> _Violations:
    closest = nearest_columns(hits, surface[:3])
    violations, features, slopes = _blank(2, 8, len(closest))
    for i, j in enumerate(closest):
        hit, normal = _at(hits, 0, i), _at(surface, 3, j)
        offset = _less(hit, _at(surface, 0, j), 1.0)
        height, distance = _dot(offset, normal), np.sqrt(_dot(offset, offset))
        violations[0, i], violations[1, i] = height, max(distance - SPACING, 0)
        lengths = (_squash(height), _squash(distance), _squash(float(surface[6, j])))
        for row, feature in enumerate((*lengths, _dot(normal, _at(rays, 0, i)), normal[2])):
            features[row, i] = feature
        for axis in range(3):
            features[5 + axis, i] = 2 * hit[axis]
            slopes[0, i, axis] = -normal[axis]
            slopes[1, i, axis] = -offset[axis] / max(distance, SPACING)
    return _Violations(violations, features, slopes, closest)


@kernel
def _space(scan: Scan, surface: Floats) -> _Violations:
    hits, rays, plane = first_columns(scan.points, np.int64(MEASURED)), scan.rays, scan.plane
    violations, features, slopes = _blank(3, 15, surface.shape[1])
    up = (np.float64(plane[0]), np.float64(plane[1]), np.float64(plane[2]))
    for i, j in enumerate(_nearest_rays(surface, hits, rays)):
        point, normal, ray = _at(surface, 0, i), _at(surface, 3, i), _at(rays, 0, j)
        offset = _less(point, _at(hits, 0, j), 1.0)
        behind, height = _dot(offset, ray), _dot(point, up) + plane[3]
        sideways = _less(offset, ray, behind)
        aside = np.sqrt(_dot(sideways, sideways))
        inverse, on_ray = 1 / max(aside, 1e-12), np.exp(-((aside / RAY_RADIUS) ** 2))
        beside = (aside - RAY_RADIUS / 2) * _dot(ray, ray)
        for kind, violation in enumerate((-behind * on_ray, beside, -height)):
            violations[kind, i] = max(violation, 0)
        lengths = (_squash(behind), _squash(aside), _squash(height), _squash(float(surface[6, i])))
        for row, feature in enumerate(
            (*lengths, _dot(normal, ray), inverse * _dot(normal, sideways))
        ):
            features[row, i] = feature
        for axis in range(3):
            features[6 + axis, i] = slopes[1, i, axis] = inverse * sideways[axis]
            features[9 + axis, i], features[12 + axis, i] = normal[axis], 2 * point[axis]
            slopes[0, i, axis], slopes[2, i, axis] = -on_ray * ray[axis], -up[axis]
    return _Violations(violations, features, slopes, np.arange(surface.shape[1]).astype(np.int32))


@kernel
def _apart(source: Floats, target: Floats, source_moves: bool) -> _Violations:
    closest, sign = nearest_columns(source[:3], target[:3]), 1 if source_moves else -1
    violations, features, slopes = _blank(2, 7, len(closest))
    total = 0.0
    for i, j in enumerate(closest):
        offset, normal = _less(_at(source, 0, i), _at(target, 0, j), 1.0), _at(target, 3, j)
        height, distance = _dot(offset, normal), np.sqrt(_dot(offset, offset))
        violations[0, i], violations[1, i] = height, max(distance - SPACING, 0)
        lengths = height, distance, np.float64(source[6, i]), np.float64(target[6, j])
        for row, length in enumerate(lengths):
            features[row, i] = _squash(length)
        features[6, i], total = _dot(_at(source, 3, i), normal), total + distance
        for axis in range(3):
            slopes[0, i, axis] = sign * normal[axis]
            slopes[1, i, axis] = sign * offset[axis] / max(distance, SPACING)
    features[4], features[5] = _squash(total / len(closest)), _squash(source[6].mean())
    samples = np.arange(len(closest)).astype(np.int32) if source_moves else closest
    return _Violations(violations, features, slopes, samples)


@loose_kernel
def _nearest_rays(points: Floats, hits: Floats, rays: Floats) -> Ints:
    x, y, z = points[0], points[1], points[2]
    best, found = np.full(len(x), np.inf, np.float32), np.zeros(len(x), np.int32)
    for j in range(hits.shape[1]):
        hx, hy, hz = hits[0, j], hits[1, j], hits[2, j]
        rx, ry, rz = rays[0, j], rays[1, j], rays[2, j]
        for i in range(len(x)):
            dx, dy, dz = x[i] - hx, y[i] - hy, z[i] - hz
            along = dx * rx + dy * ry + dz * rz
            distance = dx * dx + dy * dy + dz * dz - np.float32(1 - ALONG_RAY) * along * along
            found[i] = max(found[i], np.int32(j) if distance < best[i] else np.int32(0))
            best[i] = min(best[i], distance)
    return found


@kernel
def _blank(kinds: int, features: int, points: int) -> tuple[Floats, Floats, Floats]:
    return (
        np.empty((kinds, points), np.float32),
        np.empty((features + GLOBAL_FEATURES, points), np.float32),
        np.empty((kinds, points, 3), np.float32),
    )


@kernel
def _at(columns: Floats, row: int, i: int) -> Vector:
    return (
        np.float64(columns[row, i]),
        np.float64(columns[row + 1, i]),
        np.float64(columns[row + 2, i]),
    )


@kernel
def _less(a: Vector, b: Vector, times: float) -> Vector:
    return a[0] - times * b[0], a[1] - times * b[1], a[2] - times * b[2]


@kernel
def _dot(a: Vector, b: Vector) -> float:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@kernel
def _squash(length: float) -> float:
    return np.arcsinh(length / NOISE)
