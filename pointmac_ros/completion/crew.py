"""Threads that share a frame's work. The caller is one of them, and torch's limit is theirs."""

import os
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from functools import cache
from typing import TypeVar

import torch

Item = TypeVar("Item")
Result = TypeVar("Result")
Task = Callable[[], None]

_MOST_THREADS = 8  # the Python between kernels holds the GIL, so more would only queue for it


def crew_size() -> int:
    return min(torch.get_num_threads(), _MOST_THREADS)


def work_through(next_task: Callable[[], Task | None], threads: int) -> None:
    """Each thread asks for tasks, one at a time, until it gets None. An error stops them all."""
    turn, failed = threading.Lock(), threading.Event()

    def work() -> None:
        try:
            while not failed.is_set():
                with turn:
                    task = next_task()
                if task is None:
                    return
                task()
        except BaseException:
            failed.set()
            raise

    helpers = [_pool(os.getpid(), crew_size() - 1).submit(work) for _ in range(threads - 1)]
    try:
        work()
    finally:  # a helper that got no core in all this time is not waited for
        wait(started := [helper for helper in helpers if not helper.cancel()])
    for helper in started:
        helper.result()


def map_together(function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    results: dict[int, Result] = {}

    def task_for(index: int) -> Task:
        return lambda: results.update({index: function(items[index])})

    tasks = map(task_for, range(len(items)))
    work_through(lambda: next(tasks, None), min(crew_size(), len(items)))
    return [results[index] for index in range(len(items))]


@cache
def _pool(process: int, size: int) -> ThreadPoolExecutor:
    """One for each process, since threads do not survive a fork."""
    return ThreadPoolExecutor(size, "pointmac")
