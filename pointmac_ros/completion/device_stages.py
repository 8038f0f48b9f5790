"""Cleaning, sampling and postprocessing for a batch, as stages that CUDA graphs can record.

They are the twins of `preprocess.py` and `postprocess.py`.
"""

import torch
from torch import Tensor

from pointmac_ros.completion.postprocess import EVEN_SAMPLES, GAP
from pointmac_ros.completion.preprocess import CLEARANCE
from pointmac_ros.geometry.batched.boxes import upright_box
from pointmac_ros.geometry.batched.clouds import (
    ROUNDING,
    Clouds,
    heights,
    median,
    nearest_rows,
    reduce_distances,
    true_rows,
)
from pointmac_ros.geometry.batched.outliers import before_gap, has_neighbours, off_support
from pointmac_ros.geometry.batched.sampling import farthest_points, voxel_downsample
from pointmac_ros.geometry.neighbours import gather
from pointmac_ros.model.decoder import Patches


def clean_and_sample(
    points: Tensor, counts: Tensor, planes: Tensor, *, limit: int, samples: int, strip: bool
) -> tuple[Tensor, ...]:
    """The rows that `clean` keeps and those that `sample_evenly` takes. Padding is -1.

    Args:
        points: (B, N, 3) in metres, round the origin. The first `counts` (B, 1) are valid.
        planes: (B, 4): the supports to strip, or zeros.
        strip: Whether there is any.
    """
    body = Clouds.first(points, counts)
    body = body.where(before_gap(body))
    if strip:
        clearance = CLEARANCE * 2 * body.subsample(1024).moments()[1]
        above = body.where(off_support(body, planes, clearance, reach=2)).valid
        body = body.where(above | ~above.any(1, keepdim=True))
    local = body.normalised()
    rows, valid = voxel_downsample(local, limit)
    thinned = Clouds(gather(local.points, rows), valid)
    cleaned = thinned.where(has_neighbours(thinned, local))
    picks, new = farthest_points(cleaned, samples)
    chosen = rows.gather(1, picks.clamp(max=limit - 1))
    return torch.where(cleaned.valid, rows, -1), torch.where(new, chosen, -1)


def join_surfaces(
    coefficients: Tensor,
    points: Tensor,
    counts: Tensor,
    viewpoints: Tensor,
    views: Tensor,
    planes: Tensor,
    *,
    samples: int,
) -> tuple[Tensor, ...]:
    """What `join_surface` finds, in each object's frame.

    Args:
        points: (B, N, 3), of which the first `counts` (B, 1) were measured.
        viewpoints: (B, N, 3), of which `views` (B, 1) are given: none, one, or one for each point.
        planes: (B, 4): the supports, or zeros.

    Returns:
        The measured points' normals (B, N, 3); the inferred samples (B, M, 7), padded; and (B, 10)
        their number, the misfit, the sensor's noise and the `upright_box`. The misfit is infinite
        if the surface is not finite.
    """
    measured, patches = Clouds.first(points, counts), Patches(coefficients, coefficients[:, :0])
    even, surface = patches.sample(EVEN_SAMPLES), patches.sample_by_certainty(samples)

    closest = nearest_rows(measured.points, Clouds.whole(even.points))
    offsets = measured.points - gather(even.points, closest)
    normals = gather(even.normals, closest)
    misfit = (offsets.norm(dim=-1) * measured.valid).sum(1, keepdim=True) / counts
    noise = median((offsets * normals).sum(-1).abs(), measured.valid)
    origins = torch.where(views[..., None] > 1, viewpoints, viewpoints[:, :1])
    facing = (normals * (origins - measured.points)).sum(-1) * views
    normals = torch.where(facing[..., None] < 0, -normals, normals)

    lifted = _lifted(surface.points, planes, measured)
    kept = reduce_distances(lifted, measured, lambda squared: squared.amin(-1)) >= GAP**2
    box = upright_box(measured, Clouds(lifted, kept))

    rows = torch.cat([lifted, surface.normals, surface.uncertainty[..., None]], dim=-1)
    misfit = torch.where(rows.sum((1, 2)).isfinite()[:, None], misfit, torch.inf)
    figures = [kept.sum(1, keepdim=True).float(), misfit, noise, box]
    return normals, gather(rows, true_rows(kept, kept.shape[1])[0]), torch.cat(figures, dim=1)


def _lifted(points: Tensor, planes: Tensor, measured: Clouds) -> Tensor:
    floor = (heights(measured.points, planes) * measured.valid).amin(1, keepdim=True).clamp(max=0)
    depths = (floor + ROUNDING - heights(points, planes)).relu()
    return points + depths[..., None] * planes[:, None, :3]
