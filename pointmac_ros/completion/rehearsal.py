"""Getting a process ready, so that its first frame is as quick as any."""

import numpy as np

from pointmac_ros.completion.cluster import Cluster
from pointmac_ros.completion.limits import Limits
from pointmac_ros.geometry.arrays import unit

_LARGEST_POOLED = 31 << 20  # bytes; glibc's limit is 32 MiB


def rehearsal(limits: Limits) -> list[Cluster]:
    """Clusters that between them run every kernel and every stage."""
    reach, count = limits.max_size, 4 * limits.measured_points
    ball = 0.25 * reach * unit(np.random.default_rng(0).normal(size=(count, 3)))
    half, up = ball[ball[:, 0] > 0], [0, 0, 1]
    return [
        Cluster(half, sensor_origin=[reach, 0, 0], support_plane=[*up, 0.25 * reach]),
        Cluster(half[::4] * [1, 1, 0.5], sensor_origin=[reach, 0, 0], up=up),
        Cluster(100 * half, up=up),
    ]


def keep_freed_memory() -> None:
    """Once it has freed a large block, glibc keeps freed memory up to twice that size for reuse.

    Otherwise every object's activations would go back to the system, and be faulted in anew.
    """
    np.empty(_LARGEST_POOLED, np.uint8)
