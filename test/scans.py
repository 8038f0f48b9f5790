"""Analytic scans with known surfaces. They need neither Open3D nor ROS."""

from dataclasses import replace

import numpy as np
import torch
from scipy.spatial import KDTree

from pointmac_ros import Cluster
from pointmac_ros.completion.preprocess import normalise, sample_evenly
from pointmac_ros.model.checkpoint import SHIPPED, load_checkpoint
from pointmac_ros.model.consistency import misfit
from pointmac_ros.model.network import build_network
from pointmac_ros.training.dataset import Batch

SENSOR = np.array([-0.7, 0.2, 0.45])
HINTS = {"sensor_origin": SENSOR, "up": [0, 0, 1], "support_plane": [0, 0, 1, 0]}


def can(count=6000, radius=0.04, height=0.12, seed=0):
    """Points and outward normals of a whole can that stands on the origin."""
    rng = np.random.default_rng(seed)
    angle = rng.uniform(0, 2 * np.pi, count)
    outward = np.c_[np.cos(angle), np.sin(angle), np.zeros(count)]
    lid = rng.random(count) < radius / (radius + height)
    level = np.where(lid, rng.integers(2, size=count), rng.random(count))
    points = outward * radius * np.where(lid, np.sqrt(rng.random(count)), 1)[:, None]
    points[:, 2] = level * height
    return points, np.where(lid[:, None], np.outer(2 * level - 1, [0, 0, 1]), outward)


def block(count=6000, size=(0.16, 0.07, 0.2), seed=0):
    """Points and outward normals of a whole block that stands on the origin."""
    rng, size = np.random.default_rng(seed), np.array(size)
    axis = rng.choice(3, count, p=(1 / size) / (1 / size).sum())
    normals = np.eye(3)[axis] * rng.choice([-1, 1], (count, 1))
    points = np.where(normals != 0, normals / 2, rng.uniform(-0.5, 0.5, (count, 3)))
    return (points + np.array([0, 0, 0.5])) * size, normals


def seen(shape, noise=0.0005):
    """The side of a convex shape that faces SENSOR."""
    points, normals = shape
    rays = SENSOR - points
    front = points[(normals * rays).sum(1) > 0.15 * np.linalg.norm(rays, axis=1)]
    return front + np.random.default_rng(1).normal(0, noise, front.shape)


def cluster_of(shape, **changes):
    return Cluster(seen(shape), **(HINTS | changes))


def glimpse_of(shape):
    """A dozen noisy points of it, and no hint but the sensor's place."""
    return Cluster(seen(shape, noise=0.003)[:12], SENSOR)


def reference_of(shape, count=512):
    """Its true surface, as a sure lookalike would give it."""
    return np.c_[(*shape, np.full(len(shape[0]), 0.001))][:count]


def mean_distance(source, target):
    return KDTree(target).query(source)[0].mean()


def training_batch(*shapes):
    """What the network sees of each shape, with its true surface. The first has a reference."""
    clusters = [cluster_of(shape) for shape in shapes]
    clusters[0].reference = reference_of(shapes[0])
    scans, frames = normalise([sample_evenly(cluster, 512) for cluster in clusters])
    truths = [
        (frame.to_local(points[:2048]), normals[:2048] @ frame.rotation)
        for (points, normals), frame in zip(shapes, frames, strict=True)
    ]
    return Batch(scans, *torch.tensor(np.array(truths), dtype=torch.float32).unbind(1))


def shipped_as(preset):
    """The shipped weights, less those that another preset lacks."""
    shipped = load_checkpoint(SHIPPED)
    network = build_network(replace(shipped.config, preset=preset))
    assert not network.load_state_dict(shipped.state_dict(), strict=False).missing_keys
    return network.requires_grad_(False)


def offsets_that_fit(network, scans, direction):
    """A short step down the misfit's gradient (-1) or up it (+1)."""
    offsets = torch.zeros(len(scans.points), network.offset_count, requires_grad=True)
    misfit(scans, network.decode(network.trunk.encode(scans), offsets)).sum().backward()
    return direction * 0.005 * torch.nn.functional.normalize(offsets.grad)
