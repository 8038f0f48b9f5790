"""Masks for a depth image: resized to it, or painted from outlines."""

from collections.abc import Sequence

import numpy as np

from pointmac_ros.errors import InputError
from pointmac_ros.geometry.arrays import Floats, Ints
from pointmac_ros.pipeline.frame import BACKGROUND


def fitted(mask: Ints, shape: tuple[int, ...], may_resize: bool) -> Ints:
    check_size(mask.shape, shape, may_resize)
    rows, columns = (
        (2 * np.arange(new) + 1) * old // (2 * new)
        for old, new in zip(mask.shape, shape, strict=True)
    )
    return mask if mask.shape == shape else mask[np.ix_(rows, columns)]


def check_size(mask: tuple[int, ...], depth: tuple[int, ...], may_resize: bool) -> None:
    if mask != depth and not (may_resize and all(mask)):
        raise InputError(
            f"the mask is {mask[1]} × {mask[0]}, but the depth is {depth[1]} × {depth[0]}; use "
            "depth that is aligned to the colour image or, if it is, set resize_masks"
        )


def painted(outlines: Sequence[Floats], shape: tuple[int, ...]) -> Ints:
    """A mask with each outline's index inside it. Where they overlap, the smaller one wins.

    An outline (N, 2) holds x and y in pixels, whose centres are at whole numbers.
    """
    mask = np.full(shape, BACKGROUND, np.int64)
    drawn = [index for index, outline in enumerate(outlines) if len(outline) >= 3]
    for index in sorted(drawn, key=lambda index: -np.ptp(outlines[index], axis=0).prod()):
        _paint(mask, outlines[index], index)
    return mask


def _paint(mask: Ints, outline: Floats, value: int) -> None:
    """By the even-odd rule: each edge flips all that lies to its right, in the rows it crosses."""
    height, width = mask.shape
    (left, top), (right, bottom) = (
        np.ceil(bound.clip(0, [width, height])).astype(int)
        for bound in (outline.min(0), outline.max(0))
    )
    (x, y), (next_x, next_y) = outline.T, np.roll(outline, -1, axis=0).T
    ys = np.arange(top, bottom)[:, None]
    rows, edges = np.nonzero((y <= ys) != (next_y <= ys))
    share = (top + rows - y[edges]) / (next_y - y)[edges]
    columns = np.ceil((x[edges] + share * (next_x - x)[edges]).clip(left, right)).astype(int)
    flips = np.zeros((bottom - top, right - left + 1), int)
    np.add.at(flips, (rows, columns - left), 1)
    mask[top:bottom, left:right][flips[:, :-1].cumsum(1) % 2 == 1] = value
