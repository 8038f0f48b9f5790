"""The objective's gradients. A GPU replays them from a graph, as launching kernels is slower."""

import copy
from typing import NamedTuple

import torch

from pointmac_ros.model.network import Network
from pointmac_ros.training.draws import Draw
from pointmac_ros.training.objective import Terms, objective


class Gradients(NamedTuple):
    terms: Terms
    by_name: dict[str, torch.Tensor]
    """Of the parameters that the objective depends on."""


def differentiate(network: Network, draw: Draw, bfloat16: bool) -> Gradients:
    weights = {name: w for name, w in network.named_parameters() if w.requires_grad}
    terms = objective(network, draw, bfloat16)
    found = torch.autograd.grad(terms["total"], list(weights.values()), allow_unused=True)
    # Copies, since two parameters may share one gradient, and clipping scales each in place.
    by_name = {
        name: gradient.clone(memory_format=torch.contiguous_format)
        for name, gradient in zip(weights, found, strict=True)
        if gradient is not None
    }
    return Gradients({name: term.detach() for name, term in terms.items()}, by_name)


class _Recording(NamedTuple):
    graph: torch.cuda.CUDAGraph
    draw: Draw
    gradients: Gradients


class Differentiator:
    """As `differentiate`, for draws of one size. Each result holds until the next call."""

    def __init__(self, network: Network, bfloat16: bool) -> None:
        self._network, self._bfloat16 = network, bfloat16
        self._recordings: dict[int, _Recording] = {}
        """By the number of inner steps."""

    def __call__(self, draw: Draw) -> Gradients:
        if not draw.shift.is_cuda:
            return differentiate(self._network, draw, self._bfloat16)
        with torch.cuda.device(draw.shift.device):
            if draw.inner_steps not in self._recordings:
                self._recordings[draw.inner_steps] = self._record(copy.deepcopy(draw))
            recording = self._recordings[draw.inner_steps]
            for recorded, part in zip(recording.draw.tensors, draw.tensors, strict=True):
                recorded.copy_(part)
            recording.graph.replay()
        return recording.gradients

    def _record(self, draw: Draw) -> _Recording:
        graph, stream = torch.cuda.CUDAGraph(), torch.cuda.Stream()
        stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(stream):  # cuBLAS and autograd set themselves up on first use
            differentiate(self._network, draw, self._bfloat16)
        # By default, the thread that pins the loaders' batches would break the capture.
        with torch.cuda.graph(graph, stream=stream, capture_error_mode="thread_local"):
            gradients = differentiate(self._network, draw, self._bfloat16)
        torch.cuda.current_stream().wait_stream(stream)
        return _Recording(graph, draw, gradients)
