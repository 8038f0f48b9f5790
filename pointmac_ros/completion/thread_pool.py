"""Threads that share a frame's work. The caller is one of them, and torch's limit is theirs."""

import os
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from functools import cache, partial
from typing import TypeVar

import torch

Item = TypeVar("Item")
Result = TypeVar("Result")
Task = Callable[[], None]

_MOST_THREADS = 8  # the Python between kernels holds the GIL, so more would only queue for it


def thread_count() -> int:
    return min(torch.get_num_threads(), _MOST_THREADS)


def work_through(next_task: Callable[[], Task | None], threads: int) -> None:
    """Run tasks until there is none and none is running. An error stops all threads.

    `next_task` is called by one thread at a time, and again whenever a task ends.
    """
    turn, running, failed = threading.Condition(), 0, False

    def take() -> Task | None:
        nonlocal running
        with turn:
            while not failed:
                if task := next_task():
                    running += 1
                    return task
                if not running:
                    break
                turn.wait()
        return None

    def work() -> None:
        nonlocal running, failed
        try:
            while task := take():
                task()
                with turn:
                    running -= 1
                    turn.notify_all()
        except BaseException:
            with turn:
                failed = True
                turn.notify_all()
            raise

    helpers = [_pool(os.getpid(), thread_count() - 1).submit(work) for _ in range(threads - 1)]
    try:
        work()
    finally:  # a helper that got no core in all this time is not waited for
        wait(started := [helper for helper in helpers if not helper.cancel()])
    for helper in started:
        helper.result()


def map_in_parallel(function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    results: dict[int, Result] = {}

    def run(index: int) -> None:
        results[index] = function(items[index])

    tasks = (partial(run, index) for index in range(len(items)))
    work_through(lambda: next(tasks, None), min(thread_count(), len(items)))
    return [results[index] for index in range(len(items))]


@cache
def _pool(process: int, size: int) -> ThreadPoolExecutor:
    """One for each process, since threads do not survive a fork."""
    return ThreadPoolExecutor(max(size, 1), "pointmac")
