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
_LANES = 16  # columns that a product makes at the price of one
_LARGEST_GROUP = 4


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


def _picked(x: Tensor, places: Places) -> ops.Generated:
    """The numbers at these flat places of ``x``, and 0 for a negative place, along a new axis."""
    return ops.gathered(x.reshape((x.size, 1)), x.graph.constant(places, np.int32))


def _rearranged(x: Tensor, places: Places) -> Tensor:
    return ops.apply(lambda number: number, _picked(x, places)).reshape(places.shape)


@dataclass(frozen=True)
class Patches:
    """An image as a product's left factor, with a row for every ``group`` neighbouring outputs.

    A few output channels would leave most of a vector idle. So neighbours are made together, by
    one wider filter that holds a shifted copy of the real one for each.
    """

    matrix: Matrix
    group: int
    stride: int  # along the width

    @classmethod
    def of(cls, x: Tensor, filters: Shape, stride: Pair, output: Pair) -> "Patches":
        (height, width, channels, outputs), step = filters, stride[1]
        group = max(
            g
            for g in range(1, _LARGEST_GROUP + 1)
            if g == 1 or (g * outputs <= _LANES and output[1] % g == 0 and 2 * step < width)
        )
        ys, xs = np.arange(output[0]) * stride[0], np.arange(0, output[1], group) * step
        starts, run = _table(x, ys, xs, channels), (width + (group - 1) * step) * channels
        rest = False, starts, run, x.shape[2] * channels, channels
        return cls(Matrix(x, starts.size, height * run, *rest), group, step)

    def widened(self, places: Places) -> Places:
        """From the places of a filter's weights, those of the wide filter's, with -1 for 0."""
        room = (self.group - 1) * self.stride
        shifts = range(0, room + 1, self.stride)
        margins = [((0, 0), (shift, room - shift), (0, 0), (0, 0)) for shift in shifts]
        return np.concatenate([np.pad(places, m, constant_values=-1) for m in margins], axis=-1)


def _places(x: Tensor) -> Places:
    return np.arange(x.size).reshape(x.shape)


def convolve(x: Tensor, filters: Tensor, bias: Tensor, window: Window) -> tuple[Tensor, Patches]:
    """Slide (height, width, in, out) ``filters`` over ``x``. Also returns the patches of ``x``."""

    def covered(axis: int) -> Places:
        extent = (window.output[axis] - 1) * window.stride[axis] + window.size[axis]
        extent = max(extent, x.shape[1 + axis] + window.before[axis])
        return np.arange(extent) - window.before[axis]

    padded, shape = _resample(x, covered(0), covered(1)), (x.shape[0], *window.output, bias.size)
    patches = Patches.of(padded, filters.shape, window.stride, window.output)
    if patches.group > 1:
        filters = _rearranged(filters, patches.widened(_places(filters)))
        bias = _rearranged(bias, np.tile(_places(bias), patches.group))
    y = ops.apply(lambda y, bias: y + bias, ops.matmul(patches.matrix, filters), bias)
    return y.reshape(shape), patches


def filters_gradient(dy: Tensor, filters: Tensor, patches: Patches) -> Tensor:
    """The gradient of ``convolve`` for its filters."""
    by_group = dy.reshape((patches.matrix.rows, patches.group * dy.shape[-1]))
    wide = ops.matmul(ops.transposed(patches.matrix), by_group)
    if patches.group > 1:  # add up each weight's copies
        copies = np.argsort(patches.widened(_places(filters)), axis=None, kind="stable")
        copies = copies[-filters.size * patches.group :].reshape(-1, patches.group)
        wide = ops.apply(lambda a, *more: sum(more, a), *(_picked(wide, c) for c in copies.T))
    return wide.reshape(filters.shape)


def image_gradient(dy: Tensor, filters: Tensor, window: Window, image: Pair) -> Tensor:
    """The gradient of ``convolve`` for its image: ``dy``, spread out, under mirrored filters."""

    def spread(axis: int) -> Places:
        reach = window.size[axis] - 1
        place = np.arange(image[axis] + reach) - reach + window.before[axis]
        return np.where(place % window.stride[axis], -1, place // window.stride[axis])

    mirrored = _places(filters)[::-1, ::-1].swapaxes(2, 3)
    patches = Patches.of(_resample(dy, spread(0), spread(1)), mirrored.shape, (1, 1), image)
    dx = ops.matmul(patches.matrix, _rearranged(filters, patches.widened(mirrored)))
    return dx.reshape((dy.shape[0], *image, filters.shape[2]))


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
