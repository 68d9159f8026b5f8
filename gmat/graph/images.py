"""Convolution and pooling of (rows, height, width, channels) tensors.

They are maps and products over tables of places, so a backend needs no code of its own for them.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gmat.errors import InputError
from gmat.formula.functions import maximum, where
from gmat.graph import ops
from gmat.graph.instructions import Matrix
from gmat.graph.tensor import Shape, Tensor

Pair = tuple[int, int]
Places = NDArray[np.int64]

_TAPS_AT_ONCE = 9  # of a pooling window, in one kernel


@dataclass(frozen=True)
class Window:
    """How a kernel slides over an image that has ``before`` zeros above it and to its left."""

    size: Pair
    stride: Pair
    before: Pair
    output: Pair


def _table(x: Tensor, ys: Places, xs: Places, scale: int = 1) -> Tensor:
    """For each image of ``x``, the numbers of its pixels (ys, xs), or -1 where there is none."""
    rows, height, width, _ = x.shape
    if x.size >= 2**31:
        raise InputError(f"a batch of shape {x.shape} has over 2**31 numbers; lower the batch size")
    inside = ((ys >= 0) & (ys < height))[:, None] & ((xs >= 0) & (xs < width))
    pixels = (np.arange(rows)[:, None, None] * height + ys[:, None]) * width + xs
    return x.graph.constant(np.where(inside, pixels * scale, -1), np.int32)


def _pixels(x: Tensor, table: Tensor) -> ops.Generated:
    return ops.gathered(x.reshape((x.size // x.shape[-1], x.shape[-1])), table)


def _resample(x: Tensor, ys: Places, xs: Places) -> Tensor:
    if np.array_equal(ys, range(x.shape[1])) and np.array_equal(xs, range(x.shape[2])):
        return x
    return ops.apply(lambda pixel: pixel, _pixels(x, _table(x, ys, xs)))


def _patches(x: Tensor, size: Pair, stride: Pair, output: Pair) -> Matrix:
    _, _, width, channels = x.shape
    starts = _table(x, np.arange(output[0]) * stride[0], np.arange(output[1]) * stride[1], channels)
    run = size[1] * channels
    return Matrix(x, starts.size, size[0] * run, False, starts, run, width * channels, channels)


def convolve(x: Tensor, filters: Tensor, window: Window) -> tuple[Tensor, Matrix]:
    """Slide (height, width, in, out) ``filters`` over ``x``. Also returns the patches of ``x``."""

    def covered(axis: int) -> Places:
        extent = (window.output[axis] - 1) * window.stride[axis] + window.size[axis]
        extent = max(extent, x.shape[1 + axis] + window.before[axis])
        return np.arange(extent) - window.before[axis]

    padded = _resample(x, covered(0), covered(1))
    patches = _patches(padded, window.size, window.stride, window.output)
    y = ops.matmul(patches, filters)
    return y.reshape((x.shape[0], *window.output, filters.shape[-1])), patches


def convolve_backward(dy: Tensor, filters: Tensor, window: Window, image: Pair) -> Tensor:
    """The gradient of ``convolve`` for its image: ``dy``, spread out, under mirrored filters."""

    def spread(axis: int) -> Places:
        reach = window.size[axis] - 1
        place = np.arange(image[axis] + reach) - reach + window.before[axis]
        return np.where(place % window.stride[axis], -1, place // window.stride[axis])

    patches = _patches(_resample(dy, spread(0), spread(1)), window.size, (1, 1), image)
    height, width, inputs, outputs = filters.shape
    # For each input channel, its weights from the last tap back to the first.
    tap = inputs * outputs
    starts = dy.graph.constant(filters.size - tap + np.arange(inputs) * outputs, np.int32)
    mirrored = Matrix(
        filters, inputs, height * width * outputs, True, starts, outputs, -tap, outputs
    )
    return ops.matmul(patches, mirrored).reshape((dy.shape[0], *image, inputs))


def _fold_windows(x: Tensor, size: Pair, fold: Callable[..., list[Any]]) -> list[Tensor]:
    """``kept = fold(kept, pixel, its place in the window)`` over each window; at first, ``[]``."""
    corners = [np.arange(extent // n) * n for extent, n in zip(x.shape[1:3], size, strict=True)]
    taps = [_table(x, corners[0] + i, corners[1] + j) for i, j in np.ndindex(size)]
    kept: list[Tensor] = []
    for first in range(0, len(taps), _TAPS_AT_ONCE):
        group = [_pixels(x, table) for table in taps[first : first + _TAPS_AT_ONCE]]

        def fold_group(*values: Any, first: int = first, count: int = len(group)) -> list[Any]:
            so_far = list(values[count:])
            for i, pixel in enumerate(values[:count]):
                so_far = fold(so_far, pixel, first + i)
            return so_far

        kept = ops.apply_many(fold_group, *group, *kept)
    return kept


def _windows_of_pixels(pooled: Tensor, size: Pair, image: Shape) -> Tensor:
    return _table(pooled, np.arange(image[0]) // size[0], np.arange(image[1]) // size[1])


def average_pool(x: Tensor, size: Pair) -> Tensor:
    (total,) = _fold_windows(x, size, lambda kept, pixel, _: [kept[0] + pixel if kept else pixel])
    return ops.apply(lambda total: total * (1 / (size[0] * size[1])), total)


def average_pool_backward(dy: Tensor, size: Pair, image: Shape) -> Tensor:
    windows = _windows_of_pixels(dy, size, image)
    return ops.apply(lambda dy: dy * (1 / (size[0] * size[1])), _pixels(dy, windows))


def max_pool(x: Tensor, size: Pair) -> list[Tensor]:
    """Each window's maximum, and the first place in the window where it stands."""

    def fold(kept: list[Any], pixel: Any, place: int) -> list[Any]:
        if not kept:
            return [pixel, 0]
        return [maximum(pixel, kept[0]), where(pixel > kept[0], place, kept[1])]

    return _fold_windows(x, size, fold)


def max_pool_backward(dy: Tensor, winners: Tensor, size: Pair, image: Shape) -> Tensor:
    windows = _windows_of_pixels(dy, size, image)
    places = (np.arange(image[0]) % size[0] * size[1])[:, None] + np.arange(image[1]) % size[1]
    own = dy.graph.constant(np.broadcast_to(places, windows.shape)[..., None], dy.dtype)
    return ops.apply(
        lambda dy, winner, own: where(winner == own, dy, 0),
        _pixels(dy, windows),
        _pixels(winners, windows),
        own,
    )


def pixel_sums(x: Tensor) -> Tensor:
    """The (rows, channels) sums over height and width."""
    rows, height, width, channels = x.shape
    starts = x.graph.constant(np.arange(height * width) * channels, np.int32)
    by_pixel = Matrix(
        x, starts.size, rows * channels, False, starts, channels, starts.size * channels, channels
    )
    return ops.column_sums(by_pixel).reshape((rows, channels))
