"""Pooling over windows that do not overlap, and over whole images."""

from typing import Any

import numpy as np

from gmat.formula.functions import maximum, where
from gmat.graph import ops
from gmat.graph.images.pixels import Pair, folded, pixels, summed, table
from gmat.graph.instructions import Matrix
from gmat.graph.tensor import Shape, Tensor


def _taps(x: Tensor, size: Pair) -> list[Tensor]:
    """For each place in a window, the table of that pixel of every window."""
    corners = [np.arange(extent // n) * n for extent, n in zip(x.shape[1:3], size, strict=True)]
    return [table(x, corners[0] + i, corners[1] + j) for i, j in np.ndindex(size)]


def _windows_of_pixels(pooled: Tensor, size: Pair, image: Shape) -> Tensor:
    return table(pooled, np.arange(image[0]) // size[0], np.arange(image[1]) // size[1])


def average_pool(x: Tensor, size: Pair) -> Tensor:
    total = summed(x, _taps(x, size))
    return ops.apply(lambda total: total * (1 / (size[0] * size[1])), total)


def average_pool_backward(dy: Tensor, size: Pair, image: Shape) -> Tensor:
    windows = _windows_of_pixels(dy, size, image)
    return ops.apply(lambda dy: dy * (1 / (size[0] * size[1])), pixels(dy, windows))


def max_pool(x: Tensor, size: Pair) -> list[Tensor]:
    """Each window's maximum, and the first place in the window where it stands."""

    def fold(kept: list[Any], pixel: Any, place: int) -> list[Any]:
        if not kept:
            return [pixel, 0]
        return [maximum(pixel, kept[0]), where(pixel > kept[0], place, kept[1])]

    return folded(x, _taps(x, size), fold)


def max_pool_backward(dy: Tensor, winners: Tensor, size: Pair, image: Shape) -> Tensor:
    windows = _windows_of_pixels(dy, size, image)
    places = (np.arange(image[0]) % size[0] * size[1])[:, None] + np.arange(image[1]) % size[1]
    own = dy.graph.constant(np.broadcast_to(places, windows.shape)[..., None], dy.dtype)
    return ops.apply(
        lambda dy, winner, own: where(winner == own, dy, 0),
        pixels(dy, windows),
        pixels(winners, windows),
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
