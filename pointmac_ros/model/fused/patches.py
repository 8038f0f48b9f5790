"""Quadratic patches: unfolding them from their anchors, and sampling them."""

from functools import lru_cache

import numpy as np
import torch

from pointmac_ros.geometry.arrays import Floats
from pointmac_ros.geometry.compiling import Whole, loose_kernel
from pointmac_ros.geometry.sampling import GOLDEN
from pointmac_ros.model.decoder import (
    CHANNELS,
    REACH,
    SUREST,
    TERMS,
    TYPICAL_ERROR,
    WIDEST_LOG_ERROR,
    lattice_terms,
)
from pointmac_ros.model.fused.activations import exp


def sample(coefficients: Floats, count: int) -> Floats:
    """At least `count` rows of position, normal and uncertainty, placed as by `Patches.sample`."""
    return sampled(coefficients, terms_for(count, len(coefficients)))


def sample_by_certainty(coefficients: Floats, count: int) -> Floats:
    """The same kind of rows, placed as by `Patches.sample_by_certainty`."""
    log_errors = coefficients[:, 0, -1].astype(float).clip(-WIDEST_LOG_ERROR, WIDEST_LOG_ERROR)
    return _sampled_side_by_side(coefficients, 1 / (SUREST + np.exp(log_errors)), int(count))


def terms_for(count: int, patches: int) -> Floats:
    """(samples of one patch, terms)"""
    return _terms(-(-count // patches))


@lru_cache(maxsize=32)
def _terms(each: int) -> Floats:
    return lattice_terms(each, 0.5, torch.device("cpu")).numpy()


@loose_kernel
def unfolded(raw: Floats, anchors: Floats) -> Floats:
    """Coefficients. Each column of `raw` holds one anchor's, with positions relative to it."""
    each = len(raw) // (TERMS * CHANNELS)
    patches = np.empty((raw.shape[1] * each, TERMS, CHANNELS), np.float32)
    for patch in range(len(patches)):
        anchor, own = divmod(patch, each)
        for term in range(TERMS):
            for channel in range(CHANNELS):
                value = raw[(own * TERMS + term) * CHANNELS + channel, anchor]
                patches[patch, term, channel] = REACH * value if channel < 3 else value
        for axis in range(3):
            patches[patch, 0, axis] += anchors[axis, anchor]
    return patches


@loose_kernel
def unfolded_back(gradient: Floats, anchors: Whole) -> tuple[Floats, Floats]:
    """The gradients of `raw` and of the anchors, from that of the first three channels."""
    each = len(gradient) // anchors
    of_raw = np.zeros((each * TERMS * CHANNELS, anchors), np.float32)
    of_anchors = np.zeros((3, anchors), np.float32)
    for patch in range(len(gradient)):
        anchor, own = divmod(patch, each)
        for axis in range(3):
            of_anchors[axis, anchor] += gradient[patch, 0, axis]
            for term in range(TERMS):
                row = (own * TERMS + term) * CHANNELS + axis
                of_raw[row, anchor] = REACH * gradient[patch, term, axis]
    return of_raw, of_anchors


@loose_kernel
def sampled(coefficients: Floats, terms: Floats) -> Floats:
    surface = np.empty((len(coefficients) * len(terms), CHANNELS), np.float32)
    widest = np.float32(WIDEST_LOG_ERROR)
    for patch in range(len(coefficients)):
        for place in range(len(terms)):
            i = patch * len(terms) + place
            for channel in range(CHANNELS):
                total = np.float32(0)
                for term in range(TERMS):
                    total += terms[place, term] * coefficients[patch, term, channel]
                surface[i, channel] = total
            x, y, z, log_error = surface[i, 3], surface[i, 4], surface[i, 5], surface[i, 6]
            scale = np.float32(1) / max(np.sqrt(x * x + y * y + z * z), np.float32(1e-12))
            surface[i, 3], surface[i, 4], surface[i, 5] = scale * x, scale * y, scale * z
            surface[i, 6] = TYPICAL_ERROR * exp(min(max(log_error, -widest), widest))
    return surface


@loose_kernel
def _sampled_side_by_side(coefficients: Floats, widths: Floats, count: Whole) -> Floats:
    surface, terms = np.empty((count, CHANNELS), np.float32), np.empty((count, TERMS), np.float32)
    rows = widths * (count / widths.sum())  # that each patch spans
    first, start = 0, 0.0
    for patch in range(len(rows)):
        last = int(min(start + rows[patch] + 0.5, count))
        for i in range(first, last):
            u, v = 2 * (i + 0.5 - start) / rows[patch] - 1, 2 * (i * GOLDEN % 1) - 1
            terms[i] = 1.0, u, v, u * v, u * u - 1 / 3, v * v - 1 / 3
        surface[first:last] = sampled(coefficients[patch : patch + 1], terms[first:last])
        first, start = last, start + rows[patch]
    return surface


@loose_kernel
def sampled_back(terms: Floats, gradient: Floats) -> Floats:
    """From the gradient (M, 3) of the samples' positions to that of their coefficients."""
    out = np.zeros((len(gradient) // len(terms), TERMS, 3), np.float32)
    for patch in range(len(out)):
        for place in range(len(terms)):
            for term in range(TERMS):
                for axis in range(3):
                    pull = gradient[patch * len(terms) + place, axis]
                    out[patch, term, axis] += terms[place, term] * pull
    return out
