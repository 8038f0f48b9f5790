"""How far a predicted surface is from the true one."""

import numpy as np
import torch
from scipy.optimize import linear_sum_assignment

from pointmac_ros.geometry.neighbours import chamfer, distance_to, gather, nearest
from pointmac_ros.model.batch import Surface
from pointmac_ros.training.dataset import Batch


def surface_errors(surface: Surface, batch: Batch) -> dict[str, torch.Tensor]:
    """Errors (B,) of the points, normals and uncertainty. Chamfer is in true object sizes."""
    closest = nearest(surface.points, batch.points)
    offsets, size, errors = surface.points - gather(batch.points, closest), true_size(batch), {}
    if batch.normals is not None:
        # Each true sample stands for a small disc, or the gaps between them would count as error.
        normals = gather(batch.normals, closest)
        height = (offsets * normals).sum(-1, keepdim=True)
        beyond = ((offsets - height * normals).norm(dim=-1) - 0.02 * size).relu()
        offsets = torch.stack([height[..., 0], beyond], dim=-1)
        errors["normals"] = 1 - (surface.normals * normals).sum(-1).mean(1)
    stray = offsets.norm(dim=-1)
    missed = distance_to(batch.points[:, : surface.points.shape[1]], surface.points)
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
    costs = torch.cdist(centres.detach(), parts).square().nan_to_num(posinf=0).cpu().numpy()
    partners = torch.from_numpy(np.stack([linear_sum_assignment(cost)[1] for cost in costs]))
    astray = (centres - gather(parts, partners.to(parts.device))).norm(dim=-1)
    reach = (groups - centres[:, :, None]).norm(dim=-1).flatten(1)
    return {
        "anchors": (by_stage / size).mean(1),
        "balance": (astray / size - 0.11).relu().mean(1),  # the parts lie about that far apart
        "sprawl": (reach / size - 0.25).relu().mean(1),
    }


def true_size(batch: Batch) -> torch.Tensor:
    """(B, 1). Dividing by it stops glimpses of large objects, which look huge, ruling a batch."""
    return 2 * batch.points[:, :256].var(1).sum(1, keepdim=True).sqrt()
