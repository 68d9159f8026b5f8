"""A convolution as one product: the image's patches, read in place, times the filters."""

from collections.abc import Callable

import numpy as np

from gmat.graph import ops
from gmat.graph.images.pixels import Places, Window, picked, places_of, rearranged, resampled, table
from gmat.graph.instructions import Matrix
from gmat.graph.tensor import Tensor

# The result, and the function that records the filters' gradient from the result's.
Convolved = tuple[Tensor, Callable[[Tensor], Tensor]]

LANES = 16  # columns that a product makes at the price of one
_LARGEST_GROUP = 4


def group_size(outputs: int, window: Window) -> int:
    """How many neighbouring pixels of the result to make together.

    A few output channels would leave most of a vector idle. So neighbours share a row of the
    product, and a wider filter holds a shifted copy of the real one for each.
    """
    overlap = 2 * window.stride[1] < window.size[1]
    sizes = range(2, min(_LARGEST_GROUP, LANES // outputs) + 1) if overlap else ()
    return max((size for size in sizes if window.output[1] % size == 0), default=1)


def _widened(filters: Tensor, group: int, step: int) -> Places:
    """For each weight of the wide filter, its place in ``filters``, or -1 for a zero."""
    room = (group - 1) * step
    margins = [
        ((0, 0), (shift, room - shift), (0, 0), (0, 0)) for shift in range(0, room + 1, step)
    ]
    return np.concatenate([np.pad(places_of(filters), m, constant_values=-1) for m in margins], -1)


def _patches(x: Tensor, window: Window, group: int) -> Matrix:
    def covered(axis: int) -> Places:
        extent = max(window.extent(axis), x.shape[1 + axis] + window.before[axis])
        return np.arange(extent) - window.before[axis]

    padded, channels = resampled(x, covered(0), covered(1)), x.shape[-1]
    (height, width), (down, step) = window.size, window.stride
    ys, xs = np.arange(window.output[0]) * down, np.arange(0, window.output[1], group) * step
    starts, run = table(padded, ys, xs, channels), (width + (group - 1) * step) * channels
    rest = False, starts, run, padded.shape[2] * channels, channels
    return Matrix(padded, starts.size, height * run, *rest)


def convolve(x: Tensor, filters: Tensor, window: Window, bias: Tensor | None) -> Convolved:
    outputs = filters.shape[-1]
    group = group_size(outputs, window)
    patches, wide_filters = _patches(x, window, group), filters
    if group > 1:
        places = _widened(filters, group, window.stride[1])
        wide_filters = rearranged(filters, places)
        bias = bias and rearranged(bias, np.tile(places_of(bias), group))
    y = ops.matmul(patches, wide_filters)
    if bias:
        y = ops.apply(lambda y, bias: y + bias, y, bias)

    def filters_gradient(dy: Tensor) -> Tensor:
        wide = ops.matmul(ops.transposed(patches), dy.reshape((patches.rows, group * outputs)))
        if group > 1:  # add up each weight's copies
            copies = np.argsort(places, axis=None, kind="stable")
            copies = copies[-filters.size * group :].reshape(-1, group)
            wide = ops.apply(lambda a, *more: sum(more, a), *(picked(wide, c) for c in copies.T))
        return wide.reshape(filters.shape)

    return y.reshape((x.shape[0], *window.output, outputs)), filters_gradient
