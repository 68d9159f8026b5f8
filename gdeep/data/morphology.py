"""The few operations on shapes that finding a digit needs, in NumPy."""

import numpy as np
from numpy.typing import NDArray

Levels = NDArray[np.float32]
Mask = NDArray[np.bool_]


def dilate(levels: Levels, radius: int, axes: tuple[int, ...] = (0, 1)) -> Levels:
    """The largest value within ``radius`` pixels along each of ``axes``."""
    for axis in axes:
        padded = np.arange(-radius, levels.shape[axis] + radius)
        rows = levels.swapaxes(0, axis).take(padded, axis=0, mode="clip")
        window = 1
        while window < 2 * radius + 1:  # Doubling the window takes log(radius) passes.
            step = min(window, 2 * radius + 1 - window)
            rows = np.maximum(rows[:-step], rows[step:])
            window += step
        levels = rows.swapaxes(0, axis)
    return levels


def close(levels: Levels, radius: int, axes: tuple[int, ...] = (0, 1)) -> Levels:
    """Fill in dark marks up to twice ``radius`` wide. Edges and wider areas stay as they are."""
    return -dilate(-dilate(levels, radius, axes), radius, axes)


def grow(mask: Mask, pixels: int) -> Mask:
    """Widen a shape by an octagon, which is nearly a disc. The array keeps its size."""
    for turn in range(pixels):
        tall = mask.copy()
        tall[1:] |= mask[:-1]
        tall[:-1] |= mask[1:]
        source = tall.copy() if turn % 3 == 1 else mask
        tall[:, 1:] |= source[:, :-1]
        tall[:, :-1] |= source[:, 1:]
        mask = tall
    return mask


def bounds(mask: Mask) -> tuple[slice, slice]:
    """The rows and the columns of the smallest box around a shape."""
    rows, columns = np.flatnonzero(mask.any(axis=1)), np.flatnonzero(mask.any(axis=0))
    return slice(int(rows[0]), int(rows[-1]) + 1), slice(int(columns[0]), int(columns[-1]) + 1)


def stroke_width(mask: Mask) -> float:
    """Twice the area over the outline, which for a long stroke is its width."""
    area = np.count_nonzero(mask)
    joints = np.count_nonzero(mask[1:] & mask[:-1]) + np.count_nonzero(mask[:, 1:] & mask[:, :-1])
    edges = 4 * area - 2 * joints
    return float(2 * area / (edges * np.pi / 4))  # Stairs are 4/pi too long.


def label(mask: Mask) -> NDArray[np.int32]:
    """Give each 8-connected shape its own positive number, and the background 0."""
    # Work on horizontal runs, of which there are far fewer than pixels.
    stride = mask.shape[1] + 2
    changes = np.flatnonzero(np.diff(np.pad(mask, ((0, 0), (1, 1))).ravel()))
    starts, ends = changes[::2], changes[1::2]
    first_below = np.searchsorted(ends, starts + stride)
    touching = np.searchsorted(starts, ends + stride, side="right") - first_below
    upper = np.repeat(np.arange(len(starts)), touching)
    lower = np.arange(len(upper)) + np.repeat(first_below - touching.cumsum() + touching, touching)

    root = np.arange(len(starts))
    while ((a := root[upper]) != (b := root[lower])).any():
        np.minimum.at(root, np.maximum(a, b), np.minimum(a, b))
        while (root[root] != root).any():
            root = root[root]
    labels = np.zeros(mask.shape, np.int32)
    labels[mask] = np.repeat(root + 1, ends - starts)
    return labels
