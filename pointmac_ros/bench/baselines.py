"""What we are timed against. Each is made once in a process, and then runs a frame a call."""

import copy
from collections.abc import Callable
from functools import partial

import torch
from torch import nn

from pointmac_ros.bench.scenes import scene
from pointmac_ros.completion.cluster import Cluster
from pointmac_ros.completion.limits import Limits
from pointmac_ros.completion.preprocess import clean, normalise, sample_evenly
from pointmac_ros.model.auxiliary import UPSAMPLING, Corruption
from pointmac_ros.model.batch import Scans
from pointmac_ros.model.checkpoint import SHIPPED, load_checkpoint
from pointmac_ros.model.config import ModelConfig
from pointmac_ros.model.encoder import Features, Tail, Trunk
from pointmac_ros.model.network import GuidedPointMAC
from pointmac_ros.model.pcn import PCN, Conditioned

Work = Callable[[], object]
_PCN_IN, _PCN_OUT = 2048, 16_384
_STEP_SIZE = 1e-4


def pcn(device: torch.device, factored: bool) -> Work:
    """One object, with untrained weights. As published, every point carries its object's code.

    `factored` projects that code once instead, as we do in training: the same function, cheaper.
    """
    torch.manual_seed(0)
    network = PCN(ModelConfig(preset="pcn")).to(device)
    if not factored:
        network.informed, network.fold = _Joined(network.informed), _Joined(network.fold)
    points = torch.rand(1, _PCN_IN, 3, device=device)
    scans = Scans._make([points] * len(Scans._fields))  # it reads only the first
    return torch.inference_mode()(lambda: network(scans).sample(_PCN_OUT).points.cpu())


class _Joined(Conditioned):
    def __init__(self, layers: Conditioned) -> None:
        nn.Module.__init__(self)
        self.weight = nn.Parameter(torch.cat([layers.point.weight, layers.code.weight], dim=1))
        self.bias, self.rest = layers.point.bias, layers.rest

    def forward(self, points: torch.Tensor, code: torch.Tensor) -> torch.Tensor:
        joined = torch.cat([points, code[:, None].expand(-1, points.shape[1], -1)], dim=-1)
        return self.rest(nn.functional.linear(joined, self.weight, self.bias).relu())


def plain_algorithm(device: torch.device) -> Work:
    """The usual scene, one object at a time. It gets our cleaning, and is spared postprocessing."""
    network, clusters = load_checkpoint(SHIPPED).to(device), scene()
    assert isinstance(network, GuidedPointMAC)
    return lambda: [adapt_plainly(network, cluster, device) for cluster in clusters]


def adapt_plainly(network: GuidedPointMAC, cluster: Cluster, device: torch.device) -> torch.Tensor:
    """Algorithm 1 on our losses: copy the encoder, descend on all of it, and decode."""
    config, limits = network.config, Limits()
    cleaned = clean(cluster, limits.measured_points)
    scans = Scans(*(p.to(device) for p in normalise([sample_evenly(cleaned, config.points)])[0]))
    corruption, aux = Corruption.fixed(config, device), network.bi_aux
    noisy = scans._replace(points=scans.points + corruption.noise)
    trunk, tail = copy.deepcopy((network.trunk, network.tail))
    encoder = nn.ModuleList([trunk, tail]).requires_grad_()
    encode, optimiser = (
        partial(_encode, trunk, tail),
        torch.optim.SGD(encoder.parameters(), _STEP_SIZE),
    )
    target = scans.points[:, : UPSAMPLING * config.tokens]
    for _ in range(config.steps):
        (_, tokens), (noisy_centres, noisy_tokens) = encode(scans), encode(noisy)
        rebuilt = aux.reconstruction(aux.integrator(tokens), scans.points, corruption.mask)
        denoised = aux.denoising(aux.integrator(noisy_tokens), noisy_centres, noisy_tokens)
        losses = torch.stack([_chamfer(rebuilt, target), _chamfer(denoised, target)])
        geometric = network.consistency(scans, network.decoder(scans, tokens)).sum()
        optimiser.zero_grad()
        (network.log_auxiliary_weight.exp() * losses @ aux.weights() + geometric).backward()
        optimiser.step()
    with torch.no_grad():
        return network.decoder(scans, encode(scans)[1]).sample(limits.surface_points).points.cpu()


def _encode(trunk: Trunk, tail: Tail, scans: Scans) -> tuple[torch.Tensor, torch.Tensor]:
    centres = scans.points[:, : trunk.config.tokens]
    closest = torch.cdist(centres, scans.points).topk(trunk.config.neighbours, largest=False)
    members = scans.points[0, closest.indices]
    return centres, tail(Features(scans, members, *trunk(scans, members)))


def _chamfer(a: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
    apart = torch.cdist(a, b)
    return (apart.amin(1).mean() + apart.amin(2).mean()) / 2
