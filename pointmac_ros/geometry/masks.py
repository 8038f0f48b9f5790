"""Instance masks: where each label lies, and which of its pixels the depth confirms.

A mask is right in its interior and unsure along its border. A border pixel belongs to the object
if the depth runs smoothly from the interior out to it. So a mask that bleeds onto the background
loses the bleed, while an exact one loses nothing.
"""

from typing import NamedTuple

import numpy as np

from pointmac_ros.geometry.arrays import Floats, Ints, Mask
from pointmac_ros.geometry.compiling import kernel

BORDER = 6
"""Pixels by which a mask may be off."""

_STEEPEST = 2.5  # depth step of a smooth surface, in pixel widths: about 70 degrees
_NOISE = 0.002  # a further step that noise may add, as a share of the depth
_JUMP = 0.003  # steps beyond those that add up to a discontinuity, as a share of the depth
_UNKNOWN = np.float32(1e9)


class Region(NamedTuple):
    pixels: Ints
    """Those that were measured and confirmed, numbered along the image's rows."""
    on_border: Mask
    is_sliver: bool
    """Whether the mask has no interior at all."""


def bounding_windows(labels: Ints, background: int) -> tuple[Ints, Ints]:
    """The labels of an int64 image, rising, and for each: top, left, bottom and right."""
    runs = _runs(labels, background)
    names, owners = np.unique(runs[:, 0], return_inverse=True)
    return names, _windows(runs, owners, len(names))


def surrounding_label(labels: Ints) -> int | None:
    """The one that holds three quarters of the image's border, if any does."""
    border = np.concatenate([labels[0], labels[-1], labels[:, 0], labels[:, -1]])
    label = np.partition(border, len(border) // 2)[len(border) // 2]
    return int(label) if np.count_nonzero(border == label) > 0.75 * len(border) else None


def confirmed_region(depth: Floats, focal: float, labels: Ints, label: int, window: Ints) -> Region:
    """`depth` is float32, with 0 for none. `window` is the label's, from `bounding_windows`."""
    top, left = max(window[0] - 1, 0), max(window[1] - 1, 0)
    crop = np.s_[top : window[2] + 1, left : window[3] + 1]
    levels = border_distance(labels[crop] == label)
    slope = _STEEPEST / focal + _NOISE
    kept = _confirmed(np.ascontiguousarray(depth[crop]), levels, slope)
    pixels, on_border = _listed(kept, levels, top * depth.shape[1] + left, depth.shape[1])
    return Region(pixels, on_border, bool(levels.max() < 2))


@kernel
def border_distance(mask: Mask) -> Ints:
    """Steps along rows and columns to the nearest pixel outside the mask, up to 255."""
    height, width = mask.shape
    levels = np.empty((height, width), np.uint8)
    for row in range(height):
        level = 255
        for column in range(width):
            above = levels[row - 1, column] if row else 255
            levels[row, column] = level = min(level + 1, above + 1, 255) * mask[row, column]
    for row in range(height - 1, -1, -1):
        level = 255
        for column in range(width - 1, -1, -1):
            below = levels[row + 1, column] if row < height - 1 else 255
            levels[row, column] = level = min(level + 1, below + 1, levels[row, column])
    return levels


@kernel
def _runs(labels: Ints, background: int) -> Ints:
    """Label, row, start and end of each run of equal labels."""
    runs, count = np.empty((1024, 4), np.int64), 0
    for row in range(labels.shape[0]):
        line, start = labels[row], 0
        while start < len(line):
            end = start + 1
            while end < len(line) and line[end] == line[start]:
                end += 1
            if line[start] != background:
                if count == len(runs):
                    runs = np.concatenate((runs, runs))
                runs[count, 0], runs[count, 1] = line[start], row
                runs[count, 2], runs[count, 3] = start, end
                count += 1
            start = end
    return runs[:count]


@kernel
def _windows(runs: Ints, owners: Ints, count: int) -> Ints:
    windows = np.full((count, 4), -1, np.int64)
    for i, owner in enumerate(owners):
        window = windows[owner]
        if window[0] < 0:
            window[0], window[1] = runs[i, 1], runs[i, 2]
        window[1], window[3] = min(window[1], runs[i, 2]), max(window[3], runs[i, 3])
        window[2] = runs[i, 1] + 1
    return windows


@kernel
def _confirmed(depth: Floats, levels: Ints, slope: float) -> Mask:
    height, width = depth.shape
    kept, count = np.empty((height, width), np.bool_), 0
    rows, columns = np.empty(depth.size, np.int32), np.empty(depth.size, np.int32)
    for row in range(height):
        for column in range(width):
            kept[row, column] = levels[row, column] > 0 and depth[row, column] > 0
            rows[count], columns[count] = row, column
            count += 0 < levels[row, column] <= BORDER
    rows, columns = rows[:count], columns[:count]
    from_inside = _roughness(depth, levels, rows, columns, slope, np.int64(1))
    from_outside = _roughness(depth, levels, rows, columns, slope, np.int64(-1))
    for i in range(count):
        row, column = rows[i], columns[i]
        jump = _JUMP * depth[row, column]
        if from_inside[row, column] > jump:
            # Cut off on both sides, it is a narrow face of the object, or else a mixed pixel.
            apart = 3 * jump < from_outside[row, column] < _UNKNOWN
            kept[row, column] &= apart and _has_surface(depth, levels, row, column, slope)
    _drop_islands(kept, depth, levels, from_outside, rows, columns, slope)
    return kept


@kernel
def _roughness(
    depth: Floats, levels: Ints, rows: Ints, columns: Ints, slope: float, inward: np.int64
) -> Floats:
    """For each border pixel, the least sum of excess depth steps on a path across the border.

    Paths start in the interior (`inward` 1) or outside the mask (-1). They step over holes.
    """
    height, width = depth.shape
    sums, carried = np.zeros((height, width), np.float32), depth.copy()
    for turn in range(BORDER):
        level = BORDER - turn if inward > 0 else 1 + turn
        for i in range(len(rows)):
            row, column = rows[i], columns[i]
            if levels[row, column] != level:
                continue
            own, least, source = depth[row, column], _UNKNOWN, np.float32(0)
            for r in range(max(row - 1, 0), min(row + 2, height)):
                for c in range(max(column - 1, 0), min(column + 2, width)):
                    if (np.int64(levels[r, c]) - level) * inward > 0 and carried[r, c] > 0:
                        excess = max(abs(own - carried[r, c]) - slope * own, 0) if own else 0.0
                        if sums[r, c] + excess < least:
                            least, source = sums[r, c] + excess, carried[r, c]
            # With no path from inside, it is the middle of a thin part and starts paths itself.
            sums[row, column] = 0 if least == _UNKNOWN and inward > 0 else least
            carried[row, column] = own if own else source
    return sums


@kernel
def _has_surface(depth: Floats, levels: Ints, row: int, column: int, slope: float) -> bool:
    """Whether most of a pixel's neighbours are at its depth, as a mixed pixel's are not."""
    own, count = depth[row, column], 0
    for r in range(max(row - 1, 0), min(row + 2, depth.shape[0])):
        for c in range(max(column - 1, 0), min(column + 2, depth.shape[1])):
            count += levels[r, c] > 0 and abs(depth[r, c] - own) < slope * own
    return count > 4


@kernel
def _drop_islands(
    kept: Mask,
    depth: Floats,
    levels: Ints,
    from_outside: Floats,
    rows: Ints,
    columns: Ints,
    slope: float,
) -> None:
    """Drop the thin patches that continue what lies outside the mask, and not its interior."""
    height, width = depth.shape
    deepest = np.minimum(np.int64(levels.max()), BORDER + 1)
    visited, patch = np.zeros((height, width), np.bool_), np.empty((len(rows), 2), np.int32)
    for i in range(len(rows)):
        if visited[rows[i], columns[i]] or not kept[rows[i], columns[i]]:
            continue
        patch[0, 0], patch[0, 1], visited[rows[i], columns[i]] = rows[i], columns[i], True
        done, size, continuing, anchored = 0, 1, 0, False
        while done < size:
            row, column, done = patch[done, 0], patch[done, 1], done + 1
            own = depth[row, column]
            continuing += from_outside[row, column] < _JUMP * own
            anchored |= levels[row, column] >= deepest - 1
            for r in range(max(row - 1, 0), min(row + 2, height)):
                for c in range(max(column - 1, 0), min(column + 2, width)):
                    joined = abs(depth[r, c] - own) < (slope + _JUMP) * own
                    if joined and kept[r, c] and levels[r, c] <= BORDER and not visited[r, c]:
                        patch[size, 0], patch[size, 1], visited[r, c] = r, c, True
                        size += 1
        if not anchored and (size < 4 or 2 * continuing > size):
            for member in range(size):
                kept[patch[member, 0], patch[member, 1]] = False


@kernel
def _listed(kept: Mask, levels: Ints, first: int, stride: int) -> tuple[Ints, Mask]:
    pixels, on_border = np.empty(kept.size + 1, np.int64), np.empty(kept.size + 1, np.bool_)
    count = 0
    for row in range(kept.shape[0]):
        for column in range(kept.shape[1]):
            pixels[count] = first + row * stride + column
            on_border[count] = levels[row, column] <= BORDER
            count += kept[row, column]
    return pixels[:count], on_border[:count]
