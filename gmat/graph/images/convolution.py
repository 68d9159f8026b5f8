"""A convolution and its gradients, each by the way that takes the least arithmetic."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from gmat.graph import ops
from gmat.graph.images import patches
from gmat.graph.images.patches import LANES, Convolved
from gmat.graph.images.pixels import (
    Pair,
    Places,
    Window,
    pixels,
    places_of,
    rearranged,
    resampled,
    summed,
    table,
)
from gmat.graph.tensor import Shape, Tensor

# Costs are in multiply-adds.
_MOVE = 16  # a number that a map writes and something reads back
_GATHER = 64  # finding a pixel by a table
_MOST_COPIES = 10  # of an image, in the memory that its patches' gradients take


def convolve(x: Tensor, filters: Tensor, window: Window, bias: Tensor | None = None) -> Convolved:
    """Slide (height, width, in, out) ``filters`` over ``x``."""
    _, axis = _cheapest(x, filters.shape, window)
    if axis is None:
        return patches.convolve(x, filters, window, bias)
    return _in_pairs(x, filters, window, bias, axis)


def _with(pair: tuple[Any, Any], axis: int, value: Any) -> Any:
    return (value, pair[1]) if axis == 0 else (pair[0], value)


def _inner_window(window: Window, axis: int) -> Window:
    pairs = _with(window.output, axis, -(-window.output[axis] // 2))
    return Window(_with(window.size, axis, 1), window.stride, (0, 0), pairs)


def _cheapest(x: Tensor, filters: Shape, window: Window) -> tuple[float, int | None]:
    """The cost of a convolution, and the axis to work ``_in_pairs``, if that is cheaper."""
    channels, outputs = filters[2:]
    count, group = x.shape[0] * math.prod(window.output), patches.group_size(outputs, window)
    weights = math.prod(window.size) * channels
    plain = count * weights * -(-group * outputs // LANES) * LANES / group
    axis = int(window.size[0] == 1)
    is_possible = window.size[axis] == 3 and window.stride[axis] == 1
    if not (is_possible and x.graph.backend.is_bound_by_arithmetic):
        return plain, None
    moves = count * (2 * channels + 3 * outputs) + 8 * weights * outputs
    in_pairs = 4 * _cheapest(x, filters, _inner_window(window, axis))[0]
    in_pairs += _MOVE * moves + 8 * _GATHER * count
    return (in_pairs, axis) if in_pairs < plain else (plain, None)


def _in_pairs(
    x: Tensor, filters: Tensor, window: Window, bias: Tensor | None, axis: int
) -> Convolved:
    """Winograd's F(2, 3) along one axis: two outputs from four products, in place of six.

    Each output still depends on its own three inputs alone, so a blank stays exactly zero.
    """
    inner, across = _inner_window(window, axis), 1 - axis
    firsts, size = 2 * np.arange(inner.output[axis]), filters.size // 3

    def lines(image: Tensor, along: Places, others: Places) -> ops.Generated:
        return pixels(image, table(image, *_with((others, others), axis, along)))

    padded = np.arange(window.extent(across)) - window.before[across]
    inputs = ops.apply_many(
        lambda a, b, c, d: (a - c, b + c, c - b, b - d),
        *(lines(x, firsts + i - window.before[axis], padded) for i in range(4)),
    )
    shape = (*inner.size, *filters.shape[2:])
    first, middle, last = (filters.part(i * size, shape) for i in range(3))
    mixed = ops.apply_many(
        lambda a, b, c: ((a + c + b) * 0.5, (a + c - b) * 0.5), first, middle, last
    )
    parts = [convolve(*two, inner) for two in zip(inputs, (first, *mixed, last), strict=True)]
    halves = ops.apply_many(lambda a, b, c, d: (a + b + c, b - c - d), *(y for y, _ in parts))
    line, whole = np.arange(window.output[axis]), np.arange(window.output[across])
    y = ops.apply(
        lambda even, *more: sum(more, even),
        *(lines(halves[i], np.where(line % 2 == i, line // 2, -1), whole) for i in range(2)),
        *([bias] if bias else []),
    )

    def filters_gradient(dy: Tensor) -> Tensor:
        dys = ops.apply_many(
            lambda even, odd: (even, even + odd, even - odd, -odd),
            *(lines(dy, firsts + i, whole) for i in range(2)),
        )
        total = x.graph.scratch(filters.shape, filters.dtype)
        ops.apply_many(
            lambda a, b, c, d: (a + (b + c) * 0.5, (b - c) * 0.5, (b + c) * 0.5 + d),
            *(gradient(part) for (_, gradient), part in zip(parts, dys, strict=True)),
            out=[total.part(i * size, shape) for i in range(3)],
        )
        return total

    return y, filters_gradient


def image_gradient(dy: Tensor, filters: Tensor, window: Window, image: Pair) -> Tensor:
    """The gradient of ``convolve`` for its image: as a rule, ``dy`` under mirrored filters."""
    mirrored = places_of(filters)[::-1, ::-1].swapaxes(2, 3)
    before = window.size[0] - 1 - window.before[0], window.size[1] - 1 - window.before[1]
    back = Window(window.size, (1, 1), before, image)
    if dy.graph.backend.is_bound_by_arithmetic:
        mirroring = _cheapest(dy, mirrored.shape, back)[0] + 4 * _GATHER * filters.size
        if _cost_of_patches(dy, filters.shape, window, image) < mirroring:
            return _sum_of_patches(dy, filters, window, image)

    def spread(axis: int) -> Places:
        place = np.arange(image[axis] + window.size[axis] - 1) - before[axis]
        return np.where(place % window.stride[axis], -1, place // window.stride[axis])

    if window.stride != (1, 1):
        dy, back = resampled(dy, spread(0), spread(1)), replace(back, before=(0, 0))
    return convolve(dy, rearranged(filters, mirrored), back)[0]


def _cost_of_patches(dy: Tensor, filters: Shape, window: Window, image: Pair) -> float:
    channels, outputs = filters[2:]
    count, numbers = dy.shape[0] * math.prod(image), dy.size // outputs * math.prod(filters[:3])
    if numbers >= min(_MOST_COPIES * count * channels, 2**31):
        return math.inf
    taps = math.prod(-(-k // s) for k, s in zip(window.size, window.stride, strict=True))
    return numbers * (outputs + 2 * _MOVE) + count * taps * (_GATHER + channels)


def _sum_of_patches(dy: Tensor, filters: Tensor, window: Window, image: Pair) -> Tensor:
    """Make the gradient of each patch, then add up for each pixel the patches that hold it.

    No zeros are multiplied, as those of a stride or a border are in a mirrored convolution.
    """
    rows, (height, width, channels, _) = dy.shape[0], filters.shape
    by_tap = ops.matmul(dy, ops.transposed(filters))
    by_tap = by_tap.reshape((rows, *window.output, height, width, channels))
    strides = np.cumprod((1, *by_tap.shape[-2:0:-1]))[::-1]  # in pixels

    def holders(axis: int) -> list[Any]:
        """For each patch that may hold a line of pixels, where its part begins; NaN for nowhere."""
        size, stride = window.size[axis], window.stride[axis]
        back = np.arange(-(-size // stride))[:, None]
        last, place = np.divmod(np.arange(image[axis]) + window.before[axis], stride)
        patch, tap = last - back, place + back * stride
        exists = (patch >= 0) & (patch < window.output[axis]) & (tap < size)
        return list(np.where(exists, patch * strides[1 + axis] + tap * strides[3 + axis], np.nan))

    images = np.arange(rows)[:, None, None] * strides[0]
    places = (images + ys[:, None] + xs for ys in holders(0) for xs in holders(1))
    return summed(by_tap, [dy.graph.constant(np.nan_to_num(p, nan=-1), np.int32) for p in places])
