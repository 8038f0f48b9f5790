"""Write frames of a shape family and a sensor that no training has, for `pointmac evaluate frames`.

The shapes are twisted, fluted bars, like augers and milling cutters. The sensor is a time-of-flight
camera. `alike/` holds bins of one shape each, and `mixed/` bins in which no two are the same.
"""

import argparse
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.random import Generator
from scipy.ndimage import gaussian_filter

from pointmac_ros.bench.streams import CAMERA, SIZE
from pointmac_ros.geometry.arrays import Floats
from pointmac_ros.geometry.shapes import Shape
from pointmac_ros.simulation.procedural import lathe
from pointmac_ros.simulation.rendering import Rendering, render
from pointmac_ros.simulation.scenes import arrange
from pointmac_ros.simulation.specimens import Specimen
from pointmac_ros.training.shards import specimen_of

FEWEST_PIXELS = 400


def fluted_bar(rng: Generator) -> Specimen:
    length, radius = rng.uniform(0.07, 0.15), rng.uniform(0.02, 0.04)
    heights = np.linspace(0, length, 20)
    bar = lathe(radius * (1 - rng.uniform(0, 0.6) * heights / length), heights)
    x, y, z = bar.vertices.T
    angles = np.arctan2(y, x) + rng.uniform(1, 3) * z / length
    ridges = 1 + rng.uniform(0.2, 0.4) * np.cos(rng.integers(2, 5) * angles)
    return specimen_of(Shape(np.c_[ridges * x, ridges * y, z], bar.triangles).resting(), rng)


def time_of_flight(exact: Rendering, rng: Generator) -> Floats:
    """Light that bounces makes hollows deeper, the phase wiggles, and dim returns are noisy."""
    depth = exact.depth
    multipath = 0.12 * np.clip(depth - gaussian_filter(depth, 12), 0, 0.04)
    wiggle = 0.0015 * np.sin(2 * np.pi * depth / 0.12 + rng.uniform(0, 2 * np.pi))
    noise = rng.normal(0, 0.0012, SIZE) * depth / np.sqrt(np.maximum(exact.facing, 0.05))
    return np.where(depth > 0, depth + multipath + wiggle + noise, 0).astype(np.float32)


def write_frame(path: Path, kind: str, rng: Generator) -> None:
    scene = arrange(kind, partial(fluted_bar, rng), rng)
    pose = scene.random_viewpoint(rng)
    exact = render(scene.shapes(), pose, CAMERA, SIZE)
    labels = np.where(exact.shapes < len(scene.objects), exact.shapes + 1, 0)
    truths: dict[str, Any] = {
        f"truth_{label}": pose.inverse().apply(item.surface()[0])
        for label, item in enumerate(scene.objects, 1)
        if np.sum(labels == label) >= FEWEST_PIXELS
    }
    np.savez(path, depth=time_of_flight(exact, rng), K=CAMERA.matrix, labels=labels, **truths)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("--frames", type=int, default=20, help="of each kind")
    arguments, rng = parser.parse_args(), np.random.default_rng(0)
    for name, kind in {"alike": "identical", "mixed": "bin"}.items():
        (folder := arguments.out / name).mkdir(parents=True, exist_ok=True)
        for index in range(arguments.frames):
            write_frame(folder / f"{index:03}.npz", kind, rng)


if __name__ == "__main__":
    main()
