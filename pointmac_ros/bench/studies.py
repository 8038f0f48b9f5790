"""The benchmark's parts. Each gives rows of figures, named as they are printed."""

import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from functools import partial
from itertools import cycle, islice
from statistics import fmean

import torch

from pointmac_ros.bench import baselines
from pointmac_ros.bench.scenes import USUAL_POINTS, as_frame, scene
from pointmac_ros.bench.throughput import multiply_adds, peak_rate
from pointmac_ros.bench.timing import Latency, Timer, apart, in_turns, megabytes, timed
from pointmac_ros.completion.budget import Stage
from pointmac_ros.completion.cluster import Cluster
from pointmac_ros.completion.completer import Completer
from pointmac_ros.completion.result import Status
from pointmac_ros.pipeline.frame import Frame
from pointmac_ros.pipeline.pipeline import Pipeline, untracked_pipeline
from pointmac_ros.pipeline.settings import Settings

Row = dict[str, str | float]

_STEPS = (0, 1, 3, 5)
_STAGES: tuple[Stage, ...] = ("preprocess", "forward", "step", "output", "postprocess")
_SHARES = (0.25, 0.5, 0.7, 1.0, 2.0)
_SIZES = [(n, USUAL_POINTS) for n in (1, 2, 10, 16, 20, 200)]
_SIZES += [(1, n) for n in (200, 2000, 3000, 30_000, 300_000)]


def against_baselines(completer: Completer, frames: int) -> Iterator[Row]:
    """A frame of eight objects, from raw clusters to results. PCN's time is for one object."""
    clusters, device = scene(), completer.device
    pipeline = untracked_pipeline(completer)
    as_usual = partial(pipeline.complete, as_frame(clusters))
    makers = {
        "PCN": partial(baselines.pcn, device, factored=False),
        "PCN, factored": partial(baselines.pcn, device, factored=True),
        "plain Algorithm 1": partial(baselines.plain_algorithm, device),
    }
    with ExitStack() as stack:
        others = {name: stack.enter_context(apart(make)) for name, make in makers.items()}
        timers = {f"{n} steps": (_timer(completer, clusters, n), frames) for n in _STEPS}
        timers["the pipeline's defaults"] = partial(timed, as_usual), frames
        timers |= {name: (other.timer, max(frames // 10, 1)) for name, other in others.items()}
        latencies = in_turns(timers)
        peaks = {name: other.peak_megabytes() for name, other in others.items()}
    each = {n: ms.p50_ms / (1 if "PCN" in n else len(clusters)) for n, ms in latencies.items()}
    for name, latency in latencies.items():
        yield {
            "method": name,
            **_columns(latency),
            "ms an object": each[name],
            **{f"× {other}": each[other] / each[name] for other in others},
            "peak MB": peaks.get(name) or megabytes("VmHWM"),
        }


def by_stage(completer: Completer, frames: int) -> Iterator[Row]:
    """Milliseconds an object, summed over threads, and our share of the matrix throughput."""
    clusters, peak = scene(), peak_rate(completer.device)
    for steps in _STEPS:
        seconds, spent, work = [], [], multiply_adds(steps)
        for _ in range(max(frames // 5, 1)):
            seconds.append(_timer(completer, clusters, steps)())
            spent.append(dict(completer.costs.spent))
        rate = work * len(clusters) / (Latency.of(seconds).p50_ms / 1000)
        yield {
            "steps": steps,
            **{s: 1000 * fmean(one.get(s, 0) for one in spent) / len(clusters) for s in _STAGES},
            "MMAC an object": work / 1e6,
            "GMAC/s": rate / 1e9,
            "machine's GMAC/s": peak / 1e9,
            "share %": 100 * rate / peak,
        }


def by_size(completer: Completer, frames: int) -> Iterator[Row]:
    """Three steps, and the time over that of a tenth of the objects or of the points."""
    timers = {
        str(size): (_timer(completer, scene(*size), 3), max(frames // max(size[0], 4), 1))
        for size in _SIZES
    }
    latencies = in_turns(timers)
    for objects, points in _SIZES:
        own = latencies[str((objects, points))]
        row: Row = {"objects": objects, "points each": points, **_columns(own)}
        smaller = (objects // 10, points) if objects % 10 == 0 else (objects, points // 10)
        if tenth := latencies.get(str(smaller)):
            row["× a tenth"] = own.p50_ms / tenth.p50_ms
        yield row | {"peak MB": megabytes("VmHWM")} | _on_gpu(completer.device)


def under_budget(completer: Completer, frames: int) -> Iterator[Row]:
    """Budgets as shares of the full cost of three steps, alone and beside a busy process."""
    clusters = scene()
    for rival in (False, True):
        for share in _SHARES:
            budget_ms = share * in_turns({"": (_timer(completer, clusters, 3), 10)})[""].p50_ms
            with _busy_process(completer.device) if rival else nullcontext():
                row = bought(completer, clusters, budget_ms, frames)
            yield {"machine": "shared" if rival else "free", "share": share, **row}


def bought(completer: Completer, clusters: list[Cluster], budget_ms: float, frames: int) -> Row:
    """What a budget gets for the clusters, with up to three steps."""
    seconds, completed, steps = [], [], []
    for _ in range(frames):
        start = time.perf_counter()
        results = completer.complete(clusters, 3, budget_ms)
        seconds.append(time.perf_counter() - start)
        completed.append(sum(result.status is Status.COMPLETED for result in results))
        steps.append(fmean(result.steps for result in results))
    latency = Latency.of(seconds)
    return {
        "budget ms": budget_ms,
        **_columns(latency),
        "p99 / budget": latency.p99_ms / budget_ms,
        "completed": fmean(completed),
        "steps each": fmean(steps),
    }


def starting(completer: Completer, frames: int) -> Iterator[Row]:
    """A new process, until it is ready for its first frame. The kernels are cached by now."""
    ready = f"import pointmac_ros as p; p.Completer.load(device='{completer.device}').warm_up()"
    timers = {
        name: (partial(timed, partial(_run_python, code)), min(frames, 5))
        for name, code in {"import torch": "import torch", "ready": ready}.items()
    }
    latencies = in_turns(timers)
    for name, latency in latencies.items():
        ratio = latency.p50_ms / latencies["import torch"].p50_ms
        yield {"until": name, "p50 ms": latency.p50_ms, "× import torch": ratio}


def enduring(completer: Completer, frames: int) -> Iterator[Row]:
    """Resident memory over a hundred times the frames, tracked, of one or two changing objects."""
    pipeline = Pipeline(Settings(device=str(completer.device), threads=0))
    pipeline.warm_up()
    scenes = cycle([scene(1 + seed % 2, 300 + 499 * seed, seed) for seed in range(40)])
    for part in range(1, 6):
        for clusters in islice(scenes, 20 * frames):
            pipeline.complete(as_frame(clusters, time.monotonic()))
        yield {"frames": 20 * frames * part, "resident MB": megabytes("VmRSS")}


def through_node(completer: Completer, frames: int, ask: Callable[[Frame], float]) -> Iterator[Row]:
    """`ask` gives the seconds that a running node takes over a frame."""
    frame = as_frame(clusters := scene())
    pipeline = untracked_pipeline(completer, 3)
    timers: dict[str, Timer] = {
        "core": _timer(completer, clusters, 3),
        "pipeline": partial(timed, partial(pipeline.complete, frame)),
        "node": partial(ask, frame),
    }
    latencies = in_turns({name: (timer, frames) for name, timer in timers.items()})
    for name, latency in latencies.items():
        ratios = {f"× {n}": latency.p50_ms / latencies[n].p50_ms for n in ("core", "pipeline")}
        yield {"through": name, **_columns(latency), **ratios}


def _timer(completer: Completer, clusters: list[Cluster], steps: int) -> Timer:
    return partial(timed, partial(completer.complete, clusters, steps))


def _columns(latency: Latency) -> Row:
    return {"p50 ms": latency.p50_ms, "p99 ms": latency.p99_ms}


def _on_gpu(device: torch.device) -> Row:
    return {"GPU MB": torch.cuda.max_memory_reserved(device) / 1e6} if device.type == "cuda" else {}


def _run_python(code: str) -> None:
    """Tearing torch down takes a while, and is no part of starting."""
    subprocess.run([sys.executable, "-c", f"{code}; import os; os._exit(0)"], check=True)


@contextmanager
def _busy_process(device: torch.device) -> Iterator[None]:
    """It takes one core and, given a GPU, keeps that multiplying."""
    code = "print(flush=True)\nwhile True: pass"
    if device.type == "cuda":
        square = f"import torch; a = torch.ones(2048, 2048, device='{device}')"
        code = f"{square}; print(flush=True)\nwhile True: (a @ a)[0, 0].item()"
    with subprocess.Popen([sys.executable, "-c", code], stdout=subprocess.PIPE) as process:
        try:
            assert process.stdout
            process.stdout.readline()
            yield
        finally:
            process.kill()
