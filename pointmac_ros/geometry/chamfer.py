"""Chamfer distance. Only the search is fused: gradients flow through the pairs that it finds."""

import torch

from pointmac_ros.geometry.neighbours import gather, nearest


def distance_to(queries: torch.Tensor, points: torch.Tensor) -> torch.Tensor:
    """The distance (B, Q) from each of queries (B, Q, 3) to the nearest of points (B, N, 3)."""
    return (queries - gather(points, nearest(queries, points))).norm(dim=-1)


def chamfer(a: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
    """CD-l1 (B,): the mean Euclidean distance to the other cloud, averaged over both directions."""
    return (distance_to(a, b).mean(1) + distance_to(b, a).mean(1)) / 2
