"""CUDA graphs of the hot path. A network this small spends its time launching kernels."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import torch

from pointmac_ros.model.hot_path import HotPath, Stages


class Recording(NamedTuple):
    """Replaying `stages` reads `path.rows` and writes `path.answers`."""

    path: HotPath
    stages: Stages


def record(path: HotPath, precision: str) -> Recording:
    """`precision` is torch's for float32 products: `highest`, or `high` for TF32."""
    stream, pool = torch.cuda.Stream(), torch.cuda.graph_pool_handle()
    stream.wait_stream(torch.cuda.current_stream())
    graphs = [torch.cuda.CUDAGraph() for _ in path.stages]
    # A capture that fails does not leave its stream, so the outer context must.
    with matmul_precision(precision), torch.cuda.stream(stream):
        for stage in 2 * path.stages:  # cuBLAS and autograd set themselves up on first use
            stage()
        # They can share a pool, because they replay in the order of their recording.
        for graph, stage in zip(graphs, path.stages, strict=True):
            with torch.cuda.graph(graph, pool=pool, stream=stream):
                stage()
    torch.cuda.current_stream().wait_stream(stream)
    return Recording(path, Stages(*(graph.replay for graph in graphs)))


@contextmanager
def matmul_precision(precision: str) -> Iterator[None]:
    before = torch.get_float32_matmul_precision()
    torch.set_float32_matmul_precision(precision)
    try:
        yield
    finally:
        torch.set_float32_matmul_precision(before)
