"""Reading an image's pixels, or a filter's weights, by tables of their places."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gmat.errors import InputError
from gmat.graph import ops
from gmat.graph.tensor import Shape, Tensor

Pair = tuple[int, int]
Places = NDArray[np.int64]

_TAPS_AT_ONCE = 9  # tables that one kernel reads


@dataclass(frozen=True)
class Window:
    """How a kernel slides over an image that has ``before`` zeros above it and to its left."""

    size: Pair
    stride: Pair
    before: Pair
    output: Pair

    def extent(self, axis: int) -> int:
        """How many lines of the padded image the kernel covers."""
        return (self.output[axis] - 1) * self.stride[axis] + self.size[axis]


def check_size(batch: Shape) -> None:
    """Places are int32."""
    if np.prod(batch) >= 2**31:
        raise InputError(f"a batch of shape {batch} has over 2**31 numbers; lower the batch size")


def table(x: Tensor, ys: Places, xs: Places, scale: int = 1) -> Tensor:
    """For each image of ``x``, the numbers of its pixels (ys, xs), or -1 where there is none."""
    check_size(x.shape)
    rows, height, width, _ = x.shape
    inside = ((ys >= 0) & (ys < height))[:, None] & ((xs >= 0) & (xs < width))
    numbers = (np.arange(rows)[:, None, None] * height + ys[:, None]) * width + xs
    return x.graph.constant(np.where(inside, numbers * scale, -1), np.int32)


def pixels(x: Tensor, numbers: Tensor) -> ops.Generated:
    """The pixels that a ``table`` names, with zeros where it names none."""
    return ops.gathered(x.reshape((x.size // x.shape[-1], x.shape[-1])), numbers)


def resampled(x: Tensor, ys: Places, xs: Places) -> Tensor:
    if np.array_equal(ys, range(x.shape[1])) and np.array_equal(xs, range(x.shape[2])):
        return x
    return ops.apply(lambda pixel: pixel, pixels(x, table(x, ys, xs)))


def folded(x: Tensor, taps: list[Tensor], fold: Callable[..., list[Any]]) -> list[Tensor]:
    """``kept = fold(kept, pixel, i)`` with the pixel of each ``taps[i]``; at first, ``[]``."""
    kept: list[Tensor] = []
    for first in range(0, len(taps), _TAPS_AT_ONCE):
        group = [pixels(x, tap) for tap in taps[first : first + _TAPS_AT_ONCE]]

        def fold_group(*values: Any, first: int = first, count: int = len(group)) -> list[Any]:
            so_far = list(values[count:])
            for i, pixel in enumerate(values[:count]):
                so_far = fold(so_far, pixel, first + i)
            return so_far

        kept = ops.apply_many(fold_group, *group, *kept)
    return kept


def summed(x: Tensor, taps: list[Tensor]) -> Tensor:
    return folded(x, taps, lambda kept, pixel, _: [kept[0] + pixel if kept else pixel])[0]


def places_of(x: Tensor) -> Places:
    return np.arange(x.size).reshape(x.shape)


def picked(x: Tensor, places: Places) -> ops.Generated:
    """The numbers at these flat places of ``x``, and 0 for a negative place, along a new axis."""
    return ops.gathered(x.reshape((x.size, 1)), x.graph.constant(places, np.int32))


def rearranged(x: Tensor, places: Places) -> Tensor:
    return ops.apply(lambda number: number, picked(x, places)).reshape(places.shape)
