"""KITTI's and nuScenes' `.bin`: bare rows of float32, in a LiDAR's frame with z up."""

from pathlib import Path

import numpy as np

from pointmac_ros.errors import InputError
from pointmac_ros.formats.scan import Layout, Scan, check_points, records_of
from pointmac_ros.geometry.arrays import Floats

_KITTI = ("x", "y", "z", "intensity")
_NUSCENES = (*_KITTI, "ring")
_SAMPLES = 4096


def read(path: Path, layout: Layout) -> Scan:
    size = path.stat().st_size
    numbers = np.memmap(path, "<f4", "r", shape=size // 4)
    names = layout.columns or _columns(path, numbers)
    if size % (4 * len(names)):
        raise InputError(
            f"its {size} bytes are not whole rows of {len(names)} float32; it is cut short, or "
            "--columns must name each number of a row"
        )
    rows = numbers.reshape(-1, len(names))
    check_points(len(rows))
    columns = dict(zip(names, rows.T, strict=True))
    return Scan(records_of(columns, layout), up=np.array([0.0, 0, 1]))


def _columns(path: Path, numbers: Floats) -> tuple[str, ...]:
    """Read with the wrong width, coordinates land among the intensities and rings."""
    with np.errstate(invalid="ignore"):
        rings, intensities = numbers[4::5][:_SAMPLES], numbers[3::4][:_SAMPLES]
        ringed = len(numbers) % 5 == 0 and rings.any() and np.isin(rings, range(256)).all()
        if ringed or path.name.lower().endswith(".pcd.bin"):
            return _NUSCENES
        if (intensities < 0).any():
            raise InputError(
                "its rows are neither KITTI's 4 float32 nor nuScenes' 5; name each number of a row "
                "with --columns"
            )
    return _KITTI
