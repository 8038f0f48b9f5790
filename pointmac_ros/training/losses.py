"""How far a predicted surface is from the true one."""

import torch
from torch.nn import functional

from pointmac_ros.geometry.neighbours import chamfer, gather, nearest, squared_distances
from pointmac_ros.model.batch import Surface
from pointmac_ros.training.dataset import Batch

_MOST_PAIRS = 2**29  # at once, which take 2 GB
_SHARPENINGS, _ROUNDS = 6, 8  # of soft assignment, and its rounds of balancing after each


def surface_errors(surface: Surface, batch: Batch) -> dict[str, torch.Tensor]:
    """Errors (B,) of the points, normals and uncertainty. Chamfer is in true object sizes."""
    closest = _nearest(surface.points, batch.points)
    offsets, size, errors = surface.points - gather(batch.points, closest), true_size(batch), {}
    if batch.normals is not None:
        # Each true sample stands for a small disc, or the gaps between them would count as error.
        normals = gather(batch.normals, closest)
        height = (offsets * normals).sum(-1, keepdim=True)
        beyond = ((offsets - height * normals).norm(dim=-1) - 0.02 * size).relu()
        offsets = torch.stack([height[..., 0], beyond], dim=-1)
        errors["normals"] = 1 - (surface.normals * normals).sum(-1).mean(1)
    stray = offsets.norm(dim=-1)
    wanted = batch.points[:, : surface.points.shape[1]]
    missed = (wanted - gather(surface.points, _nearest(wanted, surface.points))).norm(dim=-1)
    # The exponential distribution's likelihood peaks where the stated error is the mean error.
    surprise = (stray.detach() + 1e-4) / surface.uncertainty + surface.uncertainty.log()
    return errors | {
        "chamfer": ((stray / size).mean(1) + (missed / size).mean(1)) / 2,
        "uncertainty": surprise.mean(1),
    }


def layout_errors(anchors: torch.Tensor, surface: Surface, batch: Batch) -> dict[str, torch.Tensor]:
    """Errors (B,) in how the decoder shares the surface out, in true object sizes.

    Chamfer distance alone crowds patches onto the measured side, where they are safe, and hedges
    the hidden side with a few huge, thin ones. So each anchor's patches are matched to a part of
    the true surface that is theirs alone (balance), and must stay together (sprawl).
    """
    size, (stages, count) = true_size(batch), anchors.shape[1:3]
    coarse = batch.points[:, : 4 * count].repeat_interleave(stages, dim=0)
    by_stage = chamfer(anchors.flatten(0, 1), coarse).unflatten(0, (-1, stages))
    groups = surface.points.unflatten(1, (count, -1))
    centres, parts = groups.mean(2), batch.points[:, :count]
    partners = assignment(squared_distances(centres, parts) / size[:, None] ** 2)
    astray = (centres - gather(parts, partners)).norm(dim=-1)
    reach = (groups - centres[:, :, None]).norm(dim=-1).flatten(1)
    return {
        "anchors": (by_stage / size).mean(1),
        "balance": (astray / size - 0.11).relu().mean(1),  # the parts lie about that far apart
        "sprawl": (reach / size - 0.25).relu().mean(1),
    }


def true_size(batch: Batch) -> torch.Tensor:
    """(B, 1). Dividing by it stops glimpses of large objects, which look huge, ruling a batch."""
    return 2 * batch.points[:, :256].var(1).sum(1, keepdim=True).sqrt()


def assignment(costs: torch.Tensor) -> torch.Tensor:
    """A column (B, N) for each row of costs (B, N, N), nearly one to one and nearly the cheapest.

    It is softassign (Gold and Rangarajan, 1996), since an exact solver cannot run on a GPU.
    """
    plan = (-8 * costs).softmax(2)
    for _ in range(_SHARPENINGS):
        plan = plan.square() + 1e-30  # any other power is many times slower
        for _ in range(_ROUNDS):
            plan = plan / plan.sum(1, keepdim=True)
            plan = plan / plan.sum(2, keepdim=True)
    return plan.argmax(2)


def _nearest(queries: torch.Tensor, points: torch.Tensor) -> torch.Tensor:
    """As `nearest`. A product moves a tenth of the bytes on a GPU, and near ties do not matter."""
    if queries.is_cpu:
        return nearest(queries, points)
    rows, points = functional.pad(queries.detach(), (0, 1), value=1.0), points.detach()
    columns = torch.cat([-2 * points, points.square().sum(-1, keepdim=True)], dim=-1).mT
    parts = rows.split(max(1, _MOST_PAIRS // points.shape[:2].numel()), dim=1)
    return torch.cat([(part @ columns).argmin(-1) for part in parts], dim=1)
