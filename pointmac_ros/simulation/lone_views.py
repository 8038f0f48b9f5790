"""One object alone, as a depth camera or a LiDAR sees it and a segmenter cuts it out.

The shape rests on z = 0 at the origin. Both sensors cast a grid of rays, so that faults can be
applied where they arise: in the image.
"""

import numpy as np
from numpy.random import Generator

from pointmac_ros.completion.cluster import Cluster
from pointmac_ros.geometry.arrays import Floats, Mask, lengths, unit
from pointmac_ros.geometry.depth_image import Camera, DepthImage
from pointmac_ros.geometry.masks import border_distance
from pointmac_ros.geometry.poses import looking_at
from pointmac_ros.geometry.shapes import Shape
from pointmac_ros.simulation.rendering import render

MOST_LOOKS = 3

_FEWEST_POINTS = 12
_MOST_PIXELS = 76  # across the object; more would only be thinned away


def depth_view(shape: Shape, rng: Generator) -> tuple[Floats, Floats]:
    """Segmented points (N, 3) from a depth camera at a random pose, and that camera's position."""
    distance = max(shape.diagonal * rng.uniform(1.1, 3), rng.uniform(0.35, 1.4))
    steep = rng.random() < (0.25 if shape.diagonal < 0.6 else 0.08)
    elevation = np.radians(rng.uniform(50, 90) if steep else rng.uniform(3, 50))
    origin = _viewpoint(shape, distance, elevation, rng)
    pitch = max(1 / rng.uniform(300, 1100), 0.7 * shape.diagonal / distance / _MOST_PIXELS)
    rays, ranges, facing = _scan(shape, origin, np.array([pitch, pitch]), rng)
    silhouette = np.isfinite(ranges)
    ranges = np.where(silhouette, ranges, distance)

    # Depth is lost at grazing angles, and masks are eroded to keep the background out.
    facing = facing + 0.06 * smooth_noise(rays.shape[:2], 10, rng)
    seen = silhouette & (facing > rng.uniform(-0.1, 0.35))
    from_edge = 0.85 * border_distance(silhouette) - 0.35
    if rng.random() < 0.75:
        erosion = rng.uniform(0, 0.005 * max(distance, 1)) / (pitch * distance)
        ragged = 1 + 0.4 * smooth_noise(seen.shape, 8, rng)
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
    ranges += warp * smooth_noise(seen.shape, int(rng.integers(3, 12)), rng)
    if rng.random() < 0.2:  # flying pixels trail behind edges
        flying = (from_edge < 1) & (rng.random(seen.shape) < rng.uniform(0.05, 0.4))
        ranges += flying * rng.exponential(0.08 * shape.diagonal, seen.shape)
    if rng.random() < 0.15:  # a mask that slipped takes in the support
        slipped = np.roll(silhouette, rng.integers(-1, 2, 2), (0, 1))
        bleed = slipped & ~silhouette & (rays[..., 2] < -0.05) & (rng.random(seen.shape) < 0.5)
        ranges[bleed] = -origin[2] / rays[bleed, 2]
        seen |= bleed
    return origin + rays[seen] * ranges[seen, None], origin


def lidar_view(shape: Shape, rng: Generator) -> tuple[Floats, Floats]:
    """Clustered returns (N, 3) of a spinning LiDAR at a random place, and that LiDAR's position."""
    distance = shape.diagonal * np.exp(rng.uniform(np.log(1.1), np.log(9))) + 0.5
    height = rng.uniform(1.4, 2.3) if shape.diagonal > 3 else rng.uniform(0.25, 1.9)
    elevation = np.arcsin(np.clip((height - shape.extent[2] / 2) / distance, -0.9, 0.9))
    origin = _viewpoint(shape, distance, elevation, rng)
    if shape.diagonal > 3 and rng.random() < 0.4:  # traffic ahead shows only its back
        bearing = np.pi * (rng.integers(2) + 0.5 * (shape.extent[1] > shape.extent[0]))
        origin = _viewpoint(shape, distance, elevation, rng, bearing + rng.normal(0, 0.1))
    steps = np.radians([rng.choice([0.33, 0.4, 0.7, 1, 1.33, 2]), rng.uniform(0.1, 0.4)])
    rays, ranges, facing = _scan(shape, origin, steps, rng)
    seen = np.isfinite(ranges)
    noise = min(rng.uniform(0.004, 0.025), 0.015 * shape.diagonal)
    ranges = np.where(seen, ranges, distance) + rng.normal(0, noise, seen.shape)
    points: Floats = origin + rays * ranges[..., None]

    seen &= _unhidden(seen, rng) & (rng.random(seen.shape) > rng.uniform(0, 0.25))
    seen &= facing > rng.uniform(0, 0.15)
    level = points[..., 2] / shape.extent[2]
    seen &= level > rng.uniform(-0.05, 0.17)  # ground removal takes the lowest returns with it
    if shape.diagonal > 3 and rng.random() < 0.7:  # a vehicle's windows return little
        glass = (level > rng.uniform(0.58, 0.68)) & (level < 0.92)
        seen &= ~glass | (rng.random(seen.shape) < 0.2)
        if rng.random() < 0.6:  # and some of that comes from the seats behind them
            points = _with_seats(points, rays, glass, shape, rng)
    if shape.diagonal > 3 and rng.random() < 0.25:  # a nearer car hides one end, up to its roof
        along = np.linspace(0, 1, seen.shape[1])[:: rng.choice([-1, 1])]
        seen &= (along > rng.uniform(0.2, 0.7)) | (level > rng.uniform(0.7, 1.2))
    return points[seen], origin


def _with_seats(points: Floats, rays: Floats, glass: Mask, car: Shape, rng: Generator) -> Floats:
    """Returns (H, W, 3), of which some go on through the glass to two rows of seats."""
    depth = rng.uniform(0.4, 1.8) + rng.choice([0, 0.8], glass.shape, p=[0.7, 0.3])
    seats = points + rays * (depth + rng.normal(0, 0.06, glass.shape))[..., None]
    inside = (np.abs(seats / car.extent - [0, 0, 0.65]) < [0.35, 0.35, 0.3]).all(-1)
    inside &= glass & (rng.random(glass.shape) < rng.uniform(0.4, 1))
    return np.where(inside[..., None], seats, points)


def _viewpoint(
    shape: Shape, distance: float, elevation: float, rng: Generator, bearing: float | None = None
) -> Floats:
    bearing = rng.uniform(0, 2 * np.pi) if bearing is None else bearing
    return np.array([0, 0, shape.extent[2] / 2]) + distance * direction(elevation, bearing)


def direction(elevation: float, bearing: float) -> Floats:
    level = np.cos(elevation)
    return np.array([level * np.cos(bearing), level * np.sin(bearing), np.sin(elevation)])


def _scan(shape: Shape, origin: Floats, steps: Floats, rng: Generator) -> tuple[Floats, ...]:
    """Rays (H, W, 3) over the shape and a margin, bottom row first, with each one's range and its
    cosine to the surface. `steps` are the angles between rows and between columns."""
    pose = looking_at(np.array([0, 0, shape.extent[2] / 2]), origin)
    seen = pose.inverse().apply(shape.vertices)
    image = seen[:, [1, 0]] / seen[:, 2:] / steps
    first = image.min(0) - 2 - rng.random(2)
    height, width = (image.max(0) + 3 - first).astype(int)
    camera = Camera(1 / steps[1], 1 / steps[0], -first[1], -first[0])
    depth, _, facing = (part[::-1] for part in render([shape], pose, camera, (height, width)))
    rays = DepthImage(np.ones((height, width)), camera).points(np.arange(height * width))
    rays = pose.turn(rays).reshape(height, width, 3)[::-1]
    return unit(rays), np.where(depth > 0, depth * lengths(rays), np.inf), facing.astype(np.float32)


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
        hide(smooth_noise(silhouette.shape, int(rng.integers(3, 9)), rng), rng.uniform(0.02, 0.3))
    return clear


def smooth_noise(size: tuple[int, ...], knots: int, rng: Generator) -> Floats:
    """An image of about unit variance that wanders between `knots` random values each way."""
    rows, columns = (
        np.exp(-((np.linspace(0, knots - 1, count)[:, None] - np.arange(knots)) ** 2) * 1.5)
        for count in size
    )
    return rows @ rng.normal(size=(knots, knots)) @ columns.T


def gathered_view(shape: Shape, rng: Generator) -> Cluster | None:
    """One look, or now and then a few, with every hint. None if the sensor saw next to nothing."""
    lidar = rng.random() < np.interp(shape.diagonal, [0.3, 1, 2, 3.5], [0, 0.15, 0.35, 0.9])
    points, origins = [], []
    for look in range(rng.integers(2, MOST_LOOKS + 1) if rng.random() < 0.15 else 1):
        seen, origin = (lidar_view if lidar else depth_view)(shape, rng)
        # A robot's localisation never puts a further look in quite the right place.
        error = (look > 0) * rng.uniform(0, 0.004) * lengths(origin) * rng.normal(size=3)
        points.append(seen + error)
        origins.append(np.broadcast_to(origin + error, seen.shape))
    if sum(map(len, points)) < _FEWEST_POINTS:
        return None
    return Cluster(np.concatenate(points), np.concatenate(origins), [0, 0, 1], [0, 0, 1, 0])
