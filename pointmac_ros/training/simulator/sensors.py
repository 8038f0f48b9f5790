"""Simulated depth cameras and LiDARs, with the faults of real sensors and real segmenters.

The shape rests on z = 0 at the origin. Both sensors cast a grid of rays, so that faults can be
applied where they arise: in the image.
"""

import numpy as np
from numpy.random import Generator
from scipy import ndimage

from pointmac_ros.geometry.arrays import Floats, Mask, lengths, unit
from pointmac_ros.training.simulator.raycasting import RayCaster
from pointmac_ros.training.simulator.shapes import Shape

_MOST_PIXELS = 76  # across the object; more would only be thinned away


def depth_view(shape: Shape, caster: RayCaster, rng: Generator) -> tuple[Floats, Floats]:
    """Segmented points (N, 3) from a depth camera at a random pose, and that camera's position."""
    distance = max(shape.diagonal * rng.uniform(1.1, 3), rng.uniform(0.35, 1.4))
    steep = rng.random() < (0.25 if shape.diagonal < 0.6 else 0.08)
    elevation = np.radians(rng.uniform(50, 90) if steep else rng.uniform(3, 50))
    origin = _viewpoint(shape, distance, elevation, rng)
    rays, pitch = _pixel_rays(shape, origin, rng.uniform(300, 1100))
    ranges, normals, _ = caster.cast(origin, rays)
    silhouette = np.isfinite(ranges)
    ranges = np.where(silhouette, ranges, distance)

    # Depth is lost at grazing angles, and masks are eroded to keep the background out.
    facing = np.abs((normals * rays).sum(-1)) + 0.06 * _smooth_noise(rays.shape[:2], 10, rng)
    seen = silhouette & (facing > rng.uniform(-0.1, 0.35))
    from_edge = ndimage.distance_transform_edt(silhouette) - 0.5
    if rng.random() < 0.75:
        erosion = rng.uniform(0, 0.005 * max(distance, 1)) / (pitch * distance)
        ragged = 1 + 0.4 * _smooth_noise(seen.shape, 8, rng)
        seen &= from_edge > min(erosion, 0.4 * from_edge.max()) * ragged
    seen &= _unhidden(silhouette, rng)
    if rng.random() < 0.04:  # glass returns next to nothing: a bottle but for its label, a lid
        level = (origin[2] + rays[..., 2] * ranges) / shape.extent[2]
        glass = np.abs(level - rng.random()) < rng.uniform(0.08, 0.22)
        seen &= ~glass | (rng.random(seen.shape) < 0.03)

    noise = min(rng.uniform(0.0002, 0.0022) * max(distance, 0.7) ** 1.6, 0.01 * shape.diagonal)
    if rng.random() < 0.1:
        noise = rng.uniform(0.005, 0.018) * shape.diagonal
    warp = rng.uniform(0, 0.007) * shape.diagonal
    ranges = ranges + rng.normal(0, noise * rng.uniform(0.2, 1), seen.shape)
    ranges += warp * _smooth_noise(seen.shape, int(rng.integers(3, 12)), rng)
    if rng.random() < 0.2:  # flying pixels trail behind edges
        flying = (from_edge < 1) & (rng.random(seen.shape) < rng.uniform(0.05, 0.4))
        ranges += flying * rng.exponential(0.08 * shape.diagonal, seen.shape)
    if rng.random() < 0.15:  # a mask that slipped takes in the support
        slipped = np.roll(silhouette, rng.integers(-1, 2, 2), (0, 1))
        bleed = slipped & ~silhouette & (rays[..., 2] < -0.05) & (rng.random(seen.shape) < 0.5)
        ranges[bleed] = -origin[2] / rays[bleed, 2]
        seen |= bleed
    return origin + rays[seen] * ranges[seen, None], origin


def lidar_view(shape: Shape, caster: RayCaster, rng: Generator) -> tuple[Floats, Floats]:
    """Clustered returns (N, 3) of a spinning LiDAR at a random place, and that LiDAR's position."""
    distance = shape.diagonal * np.exp(rng.uniform(np.log(1.1), np.log(9))) + 0.5
    height = rng.uniform(1.4, 2.3) if shape.diagonal > 3 else rng.uniform(0.25, 1.9)
    elevation = np.arcsin(np.clip((height - shape.extent[2] / 2) / distance, -0.9, 0.9))
    origin = _viewpoint(shape, distance, elevation, rng)
    steps = np.radians([rng.choice([0.33, 0.4, 0.7, 1, 1.33, 2]), rng.uniform(0.1, 0.4)])
    rays = _ring_rays(shape, origin, steps, rng)
    ranges, normals, _ = caster.cast(origin, rays)
    seen = np.isfinite(ranges)
    noise = min(rng.uniform(0.004, 0.025), 0.015 * shape.diagonal)
    ranges = np.where(seen, ranges, distance) + rng.normal(0, noise, seen.shape)
    points = origin + rays * ranges[..., None]

    seen &= _unhidden(seen, rng) & (rng.random(seen.shape) > rng.uniform(0, 0.25))
    seen &= np.abs((normals * rays).sum(-1)) > rng.uniform(0, 0.15)
    level = points[..., 2] / shape.extent[2]
    seen &= level > rng.uniform(-0.05, 0.17)  # ground removal takes the lowest returns with it
    if shape.diagonal > 3 and rng.random() < 0.7:  # a vehicle's windows return little
        glass = (level > rng.uniform(0.58, 0.68)) & (level < 0.92)
        seen &= ~glass | (rng.random(seen.shape) < 0.2)
    return points[seen], origin


def _viewpoint(shape: Shape, distance: float, elevation: float, rng: Generator) -> Floats:
    centre = np.array([0, 0, shape.extent[2] / 2])
    return centre + distance * _direction(np.array(elevation), np.array(rng.uniform(0, 2 * np.pi)))


def _direction(elevation: Floats, azimuth: Floats) -> Floats:
    level = np.cos(elevation)
    return np.stack([level * np.cos(azimuth), level * np.sin(azimuth), np.sin(elevation)], axis=-1)


def _pixel_rays(shape: Shape, origin: Floats, focal_length: float) -> tuple[Floats, float]:
    """Rays (H, W, 3) over the shape and a margin, bottom row first, and the angle between them."""
    forward = unit(np.array([0, 0, shape.extent[2] / 2]) - origin)
    right = unit(np.cross(forward, [0, 0, 1]))
    axes = np.stack([np.cross(right, forward), right])
    offsets = shape.vertices - origin
    image = offsets @ axes.T / (offsets @ forward)[:, None]
    low, high = image.min(0), image.max(0)
    pitch = max(1 / focal_length, float(np.sqrt(np.prod(high - low))) / _MOST_PIXELS)
    ticks = [np.arange(a - 2 * pitch, b + 2 * pitch, pitch) for a, b in zip(low, high, strict=True)]
    return unit(forward + np.stack(np.meshgrid(*ticks, indexing="ij"), axis=-1) @ axes), pitch


def _ring_rays(shape: Shape, origin: Floats, steps: Floats, rng: Generator) -> Floats:
    """Rays (rings, firings, 3) over the shape, lowest ring first."""
    offsets = shape.vertices - origin
    heading = np.arctan2(-origin[1], -origin[0])
    azimuths = np.angle((offsets[:, 0] + 1j * offsets[:, 1]) * np.exp(-1j * heading)) + heading
    elevations = np.arcsin(offsets[:, 2] / lengths(offsets))
    ticks = [
        np.arange(angles.min() - step * rng.random(), angles.max() + step, step)
        for angles, step in zip((elevations, azimuths), steps, strict=True)
    ]
    return _direction(*np.meshgrid(*ticks, indexing="ij"))


def _unhidden(silhouette: Mask, rng: Generator) -> Mask:
    """Pixels that no neighbour hides, the image's border does not cut, and no hole swallows."""
    clear = np.ones_like(silhouette)
    if not silhouette.any():
        return clear
    rows, columns = np.indices(silhouette.shape) / np.reshape(silhouette.shape, (2, 1, 1))

    def hide(nearness: Floats, share: float) -> None:
        clear[nearness < np.quantile(nearness[silhouette], share)] = False

    if rng.random() < 0.3:  # neighbours stand on the same support, so they hide from below
        across = np.abs(columns - rng.uniform(-0.2, 1.2)) * rng.uniform(0.4, 2.5)
        power = rng.choice([2, 8])
        hide(rows**power + across**power, rng.uniform(0.05, 0.5))
    if rng.random() < 0.08:
        angle = rng.uniform(0, 2 * np.pi)
        hide(rows * np.cos(angle) + columns * np.sin(angle), rng.uniform(0.05, 0.4))
    if rng.random() < 0.3:  # dark or shiny patches
        hide(_smooth_noise(silhouette.shape, int(rng.integers(3, 9)), rng), rng.uniform(0.02, 0.3))
    return clear


def _smooth_noise(size: tuple[int, ...], knots: int, rng: Generator) -> Floats:
    """An image of about unit variance that wanders between `knots` random values each way."""
    rows, columns = (
        np.exp(-((np.linspace(0, knots - 1, count)[:, None] - np.arange(knots)) ** 2) * 1.5)
        for count in size
    )
    return rows @ rng.normal(size=(knots, knots)) @ columns.T
