"""Timing work here, or in a process of its own."""

import multiprocessing
import re
import time
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np
import torch

from pointmac_ros.bench.baselines import Work

Timer = Callable[[], float]
"""Does something once, and gives the seconds that it took."""

_ROUNDS = 5
_SETTLING = 0.05  # seconds for a contender's idle threads to stop spinning
_work: list[Work] = []  # a baseline's process holds one


class Latency(NamedTuple):
    p50_ms: float
    p99_ms: float

    @classmethod
    def of(cls, seconds: list[float]) -> "Latency":
        return cls(*(1000 * np.percentile(seconds, [50, 99])).tolist())


def timed(work: Work) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def in_turns(timers: Mapping[str, tuple[Timer, int]]) -> dict[str, Latency]:
    """Each runs about so many times, and at least once a round.

    They take turns, so a machine that drifts treats all alike.
    """
    seconds: dict[str, list[float]] = {name: [] for name in timers}
    for timer, _ in timers.values():
        timer()
    for _ in range(min(_ROUNDS, max(count for _, count in timers.values()))):
        for name, (timer, count) in timers.items():
            time.sleep(_SETTLING)
            seconds[name] += [timer() for _ in range(max(count // _ROUNDS, 1))]
    return {name: Latency.of(times) for name, times in seconds.items()}


class Apart(NamedTuple):
    timer: Timer
    peak_megabytes: Callable[[], float]


@contextmanager
def apart(make: Callable[[], Work]) -> Iterator[Apart]:
    """Work in its own process, with as many threads as this one."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        process.submit(_prepare, make, torch.get_num_threads()).result()

        def ask(question: Callable[[], float]) -> float:
            return process.submit(question).result()

        yield Apart(partial(ask, _time_once), partial(ask, partial(megabytes, "VmHWM")))


def megabytes(kind: Literal["VmRSS", "VmHWM"]) -> float:
    """What this process has resident, or the most that it has had."""
    (size,) = re.findall(rf"{kind}:\s*(\d+)", Path("/proc/self/status").read_text())
    return int(size) * 1024 / 1e6


def _prepare(make: Callable[[], Work], threads: int) -> None:
    torch.set_num_threads(threads)
    _work.append(make())


def _time_once() -> float:
    return timed(_work[0])
