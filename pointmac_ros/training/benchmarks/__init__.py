"""The field's benchmarks, each read and prepared as its published protocol says."""

BENCHMARKS = (
    *("pcn", "pcn-cars", "shapenet-55", "shapenet-34", "shapenet-unseen21"),
    *("mvp", "mvp-4096", "mvp-8192", "mvp-16384", "kitti"),
)
"""Named here too, so that `--help` need not import torch."""
