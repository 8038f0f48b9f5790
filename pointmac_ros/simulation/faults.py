"""What real depth cameras and real segmenters do to an exact image."""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from pointmac_ros.geometry.arrays import Floats, Ints
from pointmac_ros.geometry.masks import border_distance, bounding_windows
from pointmac_ros.simulation.lone_views import smooth_noise
from pointmac_ros.simulation.rendering import Rendering

_LOW_STEP = 0.015  # metres; stereo matching keeps a higher one sharp


class DepthFaults(NamedTuple):
    """By default, a good camera."""

    noise: float = 0.001
    """Metres, at a depth of one metre."""

    grain: int = 0
    """Blurring passes over the noise, which correlate neighbouring pixels."""

    warp: float = 0.0
    """Metres of slow error across the image, at a depth of one metre."""

    grazing: float = 0.1
    """The cosine to the surface below which a ray gets no return."""

    blending: int = 0
    """Blurring passes over the depth: one mixes edge pixels, and more smooth as stereo does."""

    shadow: int = 0
    """Pixels that are lost beside a near edge, where the projector's light does not reach."""

    holes: float = 0.0
    """The share of the image that is too dark or shiny, in patches."""

    dropout: float = 0.0

    smoothing: int = 0
    """Pixels each way over which stereo matching rounds off corners and low steps."""

    swell: float = 0.0
    """As `warp`, in waves about as large as an object."""

    step: float = 0.0
    """Metres between the depths that whole disparities can give, at a depth of one metre."""

    @classmethod
    def random(cls, rng: Generator) -> "DepthFaults":
        return cls(
            noise=rng.uniform(0.0003, 0.0028),
            grain=int(rng.choice([0, 0, 1, 2])),
            warp=rng.uniform(0, 0.002),
            grazing=rng.uniform(-0.1, 0.35),
            blending=int(rng.choice([0, 0, 0, 0, 1, 1, 2, 3])),
            shadow=int(rng.integers(6) * (rng.random() < 0.5)),
            holes=rng.uniform(0.02, 0.2) * (rng.random() < 0.3),
            dropout=rng.uniform(0, 0.5 if rng.random() < 0.08 else 0.04),
            smoothing=int(rng.integers(2, 8) * (rng.random() < 0.25)),
            swell=rng.uniform(0, 0.005) * (rng.random() < 0.3),
            step=rng.uniform(0.001, 0.004) * (rng.random() < 0.25),
        )


def measured_depth(exact: Rendering, faults: DepthFaults, rng: Generator) -> Floats:
    depth, size = exact.depth, exact.depth.shape
    kept = (depth > 0) & (rng.random(size, np.float32) >= faults.dropout)
    patches = smooth_noise(size, 24, rng).astype(np.float32)
    kept &= exact.facing + np.float32(0.06) * patches > faults.grazing
    if faults.holes:
        kept &= patches[::-1] > np.quantile(patches[::8, ::8], faults.holes)
    if shift := faults.shadow:
        nearer = depth[:, shift:]
        kept[:, :-shift] &= (nearer == 0) | (nearer > 0.95 * depth[:, :-shift])
    if faults.blending:
        depth = _blurred(np.where(depth > 0, depth, depth.max()), faults.blending)
    if faults.smoothing:
        change = _box_blurred(_box_blurred(depth, faults.smoothing).T, faults.smoothing).T - depth
        depth = depth + change / (1 + np.square(change / _LOW_STEP))
    noise = _blurred(rng.standard_normal(size, np.float32), faults.grain) * (1 + faults.grain)
    error = faults.noise * noise + faults.warp * patches[:, ::-1]
    if faults.swell:
        error += faults.swell * smooth_noise(size, 6, rng)
    depth = np.where(kept, depth + error * depth * np.sqrt(np.abs(depth)), 0).astype(np.float32)
    if faults.step:
        depth[kept] = 1 / faults.step / np.maximum((1 / faults.step / depth[kept]).round(), 1)
    return depth


def drawn_masks(labels: Ints, rng: Generator, growth: tuple[int, int], slip: int) -> Ints:
    """Each mask grows by some pixels in that range, or shrinks, and slips by up to `slip`."""
    margin = max(map(abs, growth)) + slip + 1
    padded = np.pad(labels.astype(np.int64), margin, "edge")
    out, (names, windows) = np.zeros_like(padded), bounding_windows(padded, 0)
    for index in rng.permutation(len(names)):
        first, last = np.maximum(windows[index, :2] - margin, 0), windows[index, 2:] + margin
        window = np.s_[first[0] : last[0], first[1] : last[1]]
        mask, pixels = padded[window] == names[index], rng.integers(growth[0], growth[1] + 1)
        mask = border_distance(~mask) <= pixels if pixels >= 0 else border_distance(mask) > -pixels
        out[window][np.roll(mask, rng.integers(-slip, slip + 1, 2), (0, 1))] = names[index]
    return out[margin:-margin, margin:-margin].copy()


def bleeding_masks(labels: Ints, rng: Generator) -> Ints:
    return drawn_masks(labels, rng, growth=(1, 3), slip=2)


def random_masks(labels: Ints, rng: Generator) -> Ints:
    """As one of several kinds of segmenter would draw them."""
    kind = rng.random()
    if kind < 0.15:  # computed at a low resolution
        step = int(rng.integers(2, 6))
        centres = ((np.arange(n) // step * step + step // 2).clip(max=n - 1) for n in labels.shape)
        return labels[np.ix_(*centres)]
    if kind < 0.3:
        return labels
    if kind < 0.65:
        return drawn_masks(labels, rng, growth=(-3, 0), slip=int(rng.integers(3)))
    return bleeding_masks(labels, rng)


def _blurred(image: Floats, passes: int) -> Floats:
    image = image.copy()
    for _ in range(passes):
        image[1:-1] = (image[:-2] + image[2:]) / 4 + image[1:-1] / 2
        image[:, 1:-1] = (image[:, :-2] + image[:, 2:]) / 4 + image[:, 1:-1] / 2
    return image


def _box_blurred(image: Floats, reach: int) -> Floats:
    """Down the columns."""
    sums = np.pad(image, ((reach + 1, reach), (0, 0)), "edge").cumsum(0)
    return (sums[2 * reach + 1 :] - sums[: -2 * reach - 1]) / (2 * reach + 1)
