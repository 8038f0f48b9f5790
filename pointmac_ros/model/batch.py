"""What goes into the network and what comes out, for B objects, each in its own frame."""

from typing import NamedTuple

import torch

FACTS = 6


class Scans(NamedTuple):
    """A hint that is unknown is all zeros."""

    points: torch.Tensor
    """(B, N, 3), in farthest-point order: the first few are an even sample too."""
    rays: torch.Tensor
    """(B, N, 3): the unit direction from the sensor to each point."""
    plane: torch.Tensor
    """(B, 4): the support plane."""
    facts: torch.Tensor
    """(B, FACTS): whether up, sensor and plane are known; size, range and sparseness as logs."""

    def to(self, device: torch.device) -> "Scans":
        return Scans(*(part.to(device) for part in self))

    def first(self, count: int) -> "Scans":
        return Scans(*(part[:count] for part in self))

    def heights(self, points: torch.Tensor) -> torch.Tensor:
        """(B, M, 1): of points (B, M, 3) above the support, or zeros if that is unknown."""
        return (points * self.plane[:, None, :3]).sum(-1, keepdim=True) + self.plane[:, None, 3:]


class Surface(NamedTuple):
    """Samples of each object's whole surface, the side that was seen included."""

    points: torch.Tensor
    """(B, M, 3)"""
    normals: torch.Tensor
    """(B, M, 3), outward."""
    uncertainty: torch.Tensor
    """(B, M): the expected distance to the true surface."""
