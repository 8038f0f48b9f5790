"""What a training step minimises: joint training's sum of losses, and meta-training's addition."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch

from pointmac_ros.geometry.neighbours import chamfer
from pointmac_ros.model.adaptation import Adaptation
from pointmac_ros.model.decoder import Patches
from pointmac_ros.model.encoder import Features
from pointmac_ros.model.network import Network, PointMAC
from pointmac_ros.model.pcn import PCN
from pointmac_ros.training.draws import Draw
from pointmac_ros.training.losses import layout_errors, surface_errors, true_size

Terms = dict[str, torch.Tensor]

_AUXILIARY_SHARE = 8  # one view in so many also trains the Bi-Aux units
_ADAPTED_SHARE = 4  # and one in so many is adapted, in meta-training
_MOST_COMPARED = 4096  # predicted points; PCN would need 9 GB to unfold all of a batch's
_WEIGHTS = {
    "chamfer": 1.0,
    "normals": 0.015,
    "uncertainty": 0.008,
    "anchors": 0.1,
    "balance": 0.3,
    "sprawl": 1.0,
    "auxiliary": 0.1,
    "adaptation": 0.25,
    "coarse": 1.0,
}


def objective(network: Network, draw: Draw, bfloat16: bool) -> Terms:
    """Each term's mean over the batch, and their weighted sum as `total`."""
    device = draw.batch.points.device
    mixed = torch.autocast(device.type, torch.bfloat16, enabled=bfloat16, cache_enabled=False)
    if isinstance(network, PCN):
        terms = _pcn_terms(network, draw, mixed)
    elif isinstance(network, PointMAC):
        terms = _pointmac_terms(network, draw, mixed)
    else:
        with mixed:
            patches = network(draw.batch.scans)
        terms = _primary_terms(patches, draw)
    means = {name: term.mean() for name, term in terms.items()}
    return {**means, "total": _total(means)}


def _pointmac_terms(network: PointMAC, draw: Draw, mixed: torch.autocast) -> Terms:
    scans, count, corruption = draw.batch.scans, len(draw.batch.points), draw.corruption
    with mixed:
        features = network.trunk.encode(scans)
        patches = network.decode(features)
        few = features.first(max(1, count // _AUXILIARY_SHARE))
        noisy = network.noisy_features(few.scans, corruption)
        losses = network.bi_aux(
            few.scans.points, network.tail(few), network.tail(noisy), corruption
        )
    # λ is held: descending L_aux with it would hand all weight to the smaller loss.
    terms = _primary_terms(patches, draw) | {
        "auxiliary": losses @ network.bi_aux.weights().detach()
    }
    if draw.inner_steps:
        # Beside the unadapted loss, never instead of it: spoiling that answer would fake a gain.
        few = features.first(max(1, count // _ADAPTED_SHARE))
        terms["adaptation"] = _adapted_loss(network, few, draw, mixed)
    return terms


def _adapted_loss(
    network: PointMAC, features: Features, draw: Draw, mixed: torch.autocast
) -> torch.Tensor:
    """The primary loss after the inner steps.

    It is first-order: shared weights get its gradient at the adapted weights, and only the
    meta-parameters get one through the steps.
    """
    with _only_meta_parameters(network):
        adaptation = Adaptation(network, features.scans, draw.corruption, None)
        for _ in range(draw.inner_steps):
            adaptation.step()
    with mixed:
        patches = network.decode(features, adaptation.offsets)
    batch = draw.batch.first(len(features.tokens))
    return _total(_primary_terms(patches, draw._replace(batch=batch)))


def _primary_terms(patches: Patches, draw: Draw) -> Terms:
    surface = patches.sample(*_lattice(draw))
    return surface_errors(surface, draw.batch) | layout_errors(patches.anchors, surface, draw.batch)


def _pcn_terms(network: PCN, draw: Draw, mixed: torch.autocast) -> Terms:
    with mixed:
        folds = network(draw.batch.scans)
        surface = folds.sample(*_lattice(draw))
    coarse = chamfer(folds.coarse, draw.batch.points[:, : folds.coarse.shape[1]])
    return {
        "chamfer": surface_errors(surface, draw.batch)["chamfer"],
        "coarse": coarse / true_size(draw.batch)[:, 0],
    }


def _lattice(draw: Draw) -> tuple[int, torch.Tensor]:
    """How many predicted points to compare, and a shift that makes them other ones each time."""
    truth = draw.batch.points
    count = truth.shape[1] // (1 if draw.batch.normals is None else 2)  # discs need only half
    count = min(count, _MOST_COMPARED)
    return count, draw.shift * count


def _total(terms: Terms) -> torch.Tensor:
    return torch.stack([_WEIGHTS[name] * term for name, term in terms.items()]).sum(0)


@contextmanager
def _only_meta_parameters(network: PointMAC) -> Iterator[None]:
    shared = set(network.parameters()) - set(network.meta_parameters())
    for weight in shared:
        weight.requires_grad_(False)
    try:
        yield
    finally:
        for weight in shared:
            weight.requires_grad_(True)
