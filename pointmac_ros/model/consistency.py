"""Geometric losses: how a predicted surface contradicts its scan, or the reference laid onto that.

No contradiction is certain. A ray may have passed through glass, an outline may be an occluder's,
and a reference may be a guess itself. So each point's penalties are weighed by a small network,
which meta-training fits.
"""

from typing import NamedTuple

import torch
from torch import nn
from torch.nn import functional

from pointmac_ros.geometry.neighbours import gather, nearest
from pointmac_ros.model.batch import GLOBAL_FEATURES, Scans, Surface
from pointmac_ros.model.decoder import Patches
from pointmac_ros.model.layers import quiet_linear

MEASURED, PREDICTED = 256, 384  # points compared
# In object sizes.
SPACING = 0.06  # between predicted points
RAY_RADIUS = 0.04
NOISE = 0.03  # penalties grow as the square below this, and linearly above
ALONG_RAY = 0.02  # of squared distance along a ray still counts, which keeps gathered views apart
MOST_LOG_WEIGHT = 4


class _Violations(NamedTuple):
    violations: torch.Tensor
    """(B, points, kinds): by how far each point breaks each rule."""
    features: torch.Tensor
    """(B, points, features): what might tell a true violation from a false one."""


class Consistency(nn.Module):
    def __init__(self, reads_reference: bool) -> None:
        super().__init__()
        self.fit = _LossWeights(features=8, initial=[0.0, -1.0])
        self.space = _LossWeights(features=15, initial=[-1.0, -3.0, -1.0])
        ways = (_LossWeights(features=7, initial=[-1.0, -1.0]) for _ in range(2 * reads_reference))
        self.reference = nn.ModuleList(ways)
        """From the surface to the reference, and back."""

    def forward(self, scans: Scans, patches: Patches) -> torch.Tensor:
        """The loss (B,)."""
        surface = patches.sample(PREDICTED)
        loss = self.fit(_fit(scans, surface), scans) + self.space(_space(scans, surface), scans)
        pair = surface, scans.reference_surface()
        for weights, way in zip(self.reference, (pair, pair[::-1]), strict=False):
            loss = loss + scans.has_reference() * weights(_apart(*way), scans)
        return loss


def misfit(scans: Scans, patches: Patches) -> torch.Tensor:
    """How far (B,) the measured points lie from the surface, with nothing learned in between."""
    return _penalty(_fit(scans, patches.sample(PREDICTED)).violations).mean((1, 2))


class _LossWeights(nn.Module):
    def __init__(self, features: int, initial: list[float]) -> None:
        super().__init__()
        self.level = nn.Parameter(torch.tensor(initial))
        self.judge = nn.Sequential(
            nn.Linear(features + GLOBAL_FEATURES, 32), nn.SiLU(), quiet_linear(32, len(initial))
        )

    def forward(self, found: _Violations, scans: Scans) -> torch.Tensor:
        global_features = scans.global_features[:, None].expand(-1, found.features.shape[1], -1)
        log_weights = self.level + self.judge(
            torch.cat([found.features.detach(), global_features], dim=-1)
        )
        weights = log_weights.clamp(max=MOST_LOG_WEIGHT).exp()
        return (weights * _penalty(found.violations)).sum(-1).mean(1)


def _fit(scans: Scans, surface: Surface) -> _Violations:
    """A measured point should lie on the surface: not above it, and not beyond its edge."""
    points, rays = scans.points[:, :MEASURED], scans.rays[:, :MEASURED]
    closest = nearest(points, surface.points)
    offsets, normals = points - gather(surface.points, closest), gather(surface.normals, closest)
    height, distance = _dot(offsets, normals.detach()), offsets.norm(dim=-1, keepdim=True)
    uncertainty = gather(surface.uncertainty[..., None], closest)
    features = [
        *map(_squash, (height, distance, uncertainty)),
        _dot(normals, rays),
        normals[..., 2:],
    ]
    return _Violations(
        torch.cat([height, (distance - SPACING).relu()], dim=-1),
        torch.cat([*features, 2 * points], dim=-1),
    )


def _space(scans: Scans, surface: Surface) -> _Violations:
    """A predicted point should not lie before the scan, beside it, or below the support."""
    points, normals = surface.points, surface.normals
    hits, rays = scans.points[:, :MEASURED], scans.rays[:, :MEASURED]
    closest = _nearest_ray(points.detach(), hits, rays)
    offsets, ray = points - gather(hits, closest), gather(rays, closest)
    behind = _dot(offsets, ray)
    sideways = offsets - behind * ray
    aside, outward = sideways.norm(dim=-1, keepdim=True), functional.normalize(sideways, dim=-1)
    height = scans.heights(points)
    on_ray = torch.exp(-((aside.detach() / RAY_RADIUS) ** 2))
    violations = [-behind * on_ray, (aside - RAY_RADIUS / 2) * _dot(ray, ray), -height]
    lengths = map(_squash, (behind, aside, height, surface.uncertainty[..., None]))
    features = [*lengths, _dot(normals, ray), _dot(normals, outward), outward, normals, 2 * points]
    return _Violations(torch.cat(violations, dim=-1).relu(), torch.cat(features, dim=-1))


def _apart(source: Surface, target: Surface) -> _Violations:
    """Each sample of one surface should lie on the other, as far as that is the more certain."""
    closest = nearest(source.points, target.points)
    offsets = source.points - gather(target.points, closest)
    normals = gather(target.normals, closest).detach()
    height, distance = _dot(offsets, normals), offsets.norm(dim=-1, keepdim=True)
    own = source.uncertainty[..., None]
    lengths = height, distance, own, gather(target.uncertainty[..., None], closest)
    means = (length.mean(1, keepdim=True).expand_as(length) for length in (distance, own))
    return _Violations(
        torch.cat([height, (distance - SPACING).relu()], dim=-1),
        torch.cat([*map(_squash, (*lengths, *means)), _dot(source.normals, normals)], dim=-1),
    )


def _nearest_ray(points: torch.Tensor, hits: torch.Tensor, rays: torch.Tensor) -> torch.Tensor:
    # These sums nearly cancel, which TF32 would turn to noise.
    points, hits, rays = points.double(), hits.double(), rays.double()
    along = points @ rays.mT - _dot(hits, rays).mT
    apart = _dot(hits, hits).mT - 2 * points @ hits.mT
    return (apart - (1 - ALONG_RAY) * along * along).argmin(-1)


def _penalty(violation: torch.Tensor) -> torch.Tensor:
    return (violation * violation + NOISE**2).sqrt() - NOISE


def _squash(length: torch.Tensor) -> torch.Tensor:
    return torch.asinh(length / NOISE)


def _dot(a: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
    return (a * b).sum(-1, keepdim=True)
