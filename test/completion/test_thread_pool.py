"""Sharing a frame between threads."""

import threading

import numpy as np
import pytest
import torch

from pointmac_ros.bench.scenes import scene
from pointmac_ros.completion import jobs
from pointmac_ros.completion.thread_pool import map_in_parallel


@pytest.fixture(autouse=True)
def restored_limit():
    yield
    torch.set_num_threads(1)


@pytest.mark.parametrize("limit", [1, 2, 3])
def test_the_thread_limit_is_kept_and_changes_no_result(completer, limit, monkeypatch):
    clusters, used, clean = scene(12, 1000), set(), jobs.clean
    expected = completer.complete(clusters, steps=1)
    monkeypatch.setattr(jobs, "clean", lambda *a: used.add(threading.get_ident()) or clean(*a))
    torch.set_num_threads(limit)
    for found, alone in zip(completer.complete(clusters, steps=1), expected, strict=True):
        np.testing.assert_array_equal(found.points, alone.points)
    assert min(limit, 2) <= len(used) <= limit


def test_an_error_on_a_helper_reaches_the_caller():
    torch.set_num_threads(2)
    both_busy, caller = threading.Barrier(2), threading.get_ident()

    def work(_):
        both_busy.wait(60)
        if threading.get_ident() != caller:
            raise ZeroDivisionError

    with pytest.raises(ZeroDivisionError):
        map_in_parallel(work, range(2))
    assert map_in_parallel(abs, [-1, -2, -3]) == [1, 2, 3]
