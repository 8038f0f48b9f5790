"""What goes into the network and what comes out, for B objects, each in its own frame."""

from typing import NamedTuple

import torch

GLOBAL_FEATURES = 6
CROP_SIDE = 40  # cells
CROP_REACH = 1.5  # from the middle of the crop to its edge, in object sizes
REFERENCE_POINTS = 512


class Scans(NamedTuple):
    """A hint that is unknown is all zeros."""

    points: torch.Tensor
    """(B, N, 3), in farthest-point order: the first few are an even sample too."""
    rays: torch.Tensor
    """(B, N, 3): the unit direction from the sensor to each point."""
    plane: torch.Tensor
    """(B, 4): the support plane."""
    global_features: torch.Tensor
    """(B, 6): whether up, sensor and plane are known; size, range and sparseness as logs."""

    crop: torch.Tensor
    """(B, CROP_SIDE², 3): the frame round the object, row by row. For each cell: how far behind
    the object's centre its ray ended, whether on the object, and whether on anything else."""

    view: torch.Tensor
    """(B, 4, 3): the crop's right, down and forward, and forward over the sensor's distance."""

    reference: torch.Tensor
    """(B, REFERENCE_POINTS, 7): even samples of a similar object's surface, laid onto this one:
    position, normal and uncertainty. Finding one takes a first answer, so only steps read it."""

    @staticmethod
    def shapes(points: int) -> list[tuple[int, ...]]:
        """Of one object's rows."""
        frame = (CROP_SIDE**2, 3), (4, 3)
        return [(points, 3), (points, 3), (4,), (GLOBAL_FEATURES,), *frame, (REFERENCE_POINTS, 7)]

    def to(self, device: torch.device) -> "Scans":
        return Scans(*(part.to(device) for part in self))

    def first(self, count: int) -> "Scans":
        return Scans(*(part[:count] for part in self))

    def has_reference(self) -> torch.Tensor:
        """(B,)"""
        return self.reference[:, 0, 6] > 0

    def reference_surface(self) -> "Surface":
        return Surface(self.reference[..., :3], self.reference[..., 3:6], self.reference[..., 6])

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
