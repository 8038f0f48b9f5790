"""What is left for the host when a device does the geometry, and how long a GPU takes."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

import numpy as np
import torch

from pointmac_ros.bench.scenes import USUAL_POINTS, scene
from pointmac_ros.bench.streams import Shot, on_table, shots, viewpoint
from pointmac_ros.bench.studies import Row
from pointmac_ros.bench.timing import Timer, in_turns, timed
from pointmac_ros.completion.backends import TorchBackend, run
from pointmac_ros.completion.cluster import AdaptationState, Cluster
from pointmac_ros.completion.completer import Completer
from pointmac_ros.completion.device_geometry import DeviceGeometry
from pointmac_ros.completion.jobs import Job
from pointmac_ros.geometry.arrays import Floats
from pointmac_ros.model.graphs import pack, unpack
from pointmac_ros.pipeline.pipeline import Pipeline, untracked_pipeline

_OBJECTS = 16
_STEPS = (0, 3)


def on_device(completer: Completer, frames: int) -> Iterator[Row]:
    """The host's work for an object, with and without a device's help; on CUDA, the GPU's times."""
    rng, frames = np.random.default_rng(0), max(frames // 3, 1)
    (shot,) = shots(on_table(8, rng), viewpoint(0), 1, rng)
    framed = [item.cluster for item in untracked_pipeline(completer, 0).complete(shot.frame(0))]
    for name, clusters in {f"{USUAL_POINTS:,} points": scene(), "of a VGA frame": framed}.items():
        alone, helped = _host_ms(completer, clusters, frames)
        yield _row(f"an object, {name}: the host alone, ms", alone)
        yield _row("  beside a device, ms", helped)
        yield _row("  the ratio", helped / alone)
    if completer.device.type == "cuda":
        yield from _device_times(completer, frames)
        yield from _frame_times(completer, shot, frames)
        yield _row("GPU memory, MB", torch.cuda.memory_reserved(completer.device) / 1e6)


def _host_ms(completer: Completer, clusters: list[Cluster], frames: int) -> tuple[float, float]:
    """On one thread. The device's stages run once, and their outputs then stand for a replay's."""
    limits, config = completer.limits, completer.network.config
    geometry = DeviceGeometry(torch.device("cpu"), len(clusters), limits, config)
    offsets = np.zeros(completer.network.offset_count, np.float32)
    answers: dict[bool, Floats] = {}

    def work(helped: bool) -> None:
        jobs = [Job(cluster, limits, config.points, 0, helped) for cluster in clusters]
        if helped:
            Job.sample_together(jobs, geometry)
        for job in jobs:
            job.preprocess()
        scans = [job.scan or () for job in jobs]
        np.stack([pack(scan, offsets) for scan in scans])
        if helped not in answers:
            outputs = (run(completer.backend, [(scan, None)], 0)[0] for scan in scans)
            answers[helped] = np.stack([np.append(own, patches) for patches, own in outputs])
        coefficients, states = unpack(answers[helped], len(offsets))
        if helped:
            Job.join_together(jobs, list(coefficients), geometry)
        for job, patches, state in zip(jobs, coefficients, states, strict=True):
            job.postprocess(patches, 0, AdaptationState(state.copy(), ""))

    work(helped=True)
    for function in geometry.functions:
        function.replays[len(clusters)] = lambda: None
    alone, helped = (_timer(work, flag) for flag in (False, True))
    latencies = in_turns({"alone": (alone, frames), "helped": (helped, frames)})
    return latencies["alone"].p50_ms / len(clusters), latencies["helped"].p50_ms / len(clusters)


def _device_times(completer: Completer, frames: int) -> Iterator[Row]:
    """By CUDA events round the graphs, so without the copies to and from the host."""
    backend, clusters = completer.backend, scene(_OBJECTS)
    assert isinstance(backend, TorchBackend)
    if not (backend.geometry and _OBJECTS in backend.recordings):
        print("The GPU's own times are not measured, since its graphs were not recorded.")
        return
    completer.complete(clusters)  # it leaves real inputs where the graphs read them
    sampling, stripping, joining = (f.replays[_OBJECTS] for f in backend.geometry.functions)
    encode, first, later, answer = backend.recordings[_OBJECTS].stages
    graphs = {
        "0 steps": [stripping, encode, answer, joining],
        "3 steps": [stripping, encode, first, later, later, answer, joining],
        "of which cleaning and sampling": [stripping],
        "the same with no support to strip": [sampling],
        "of which the network with 3 steps": [encode, first, later, later, answer],
        "of which postprocessing": [joining],
    }
    with backend.running():
        latencies = in_turns({n: (partial(_replay, each), frames) for n, each in graphs.items()})
    for name, latency in latencies.items():
        yield _row(f"{_OBJECTS} objects, {name}: device ms", latency.p50_ms)
    timers = {f"{n} steps": (_timer(completer.complete, clusters, n), frames) for n in _STEPS}
    for name, latency in in_turns(timers).items():
        yield _row(f"{_OBJECTS} objects, {name}: from clusters to results, ms", latency.p50_ms)


def _frame_times(completer: Completer, shot: Shot, frames: int) -> Iterator[Row]:
    """Eight objects, all completed from scratch."""

    def complete(pipeline: Pipeline) -> None:
        pipeline.complete(shot.frame(0))

    timers = {
        f"{n} steps": (_timer(complete, untracked_pipeline(completer, n)), frames) for n in _STEPS
    }
    for name, latency in in_turns(timers).items():
        yield _row(f"a VGA frame, {name}: from arrays to results, ms", latency.p50_ms)


def _replay(graphs: Sequence[Callable[[], None]]) -> float:
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    start.record()
    for graph in graphs:
        graph()
    end.record()
    end.synchronize()
    return start.elapsed_time(end) / 1000


def _timer(function: Callable[..., object], *arguments: object) -> Timer:
    return partial(timed, partial(function, *arguments))


def _row(measure: str, value: float) -> Row:
    return {"measure": measure, "value": value}
