"""Convolution and pooling of channels-last images."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from gdeep import checks
from gdeep.errors import InputError
from gdeep.layers.base import BuiltinLayer, filled, image_size, initial_weights
from gdeep.layers.passes import Context
from gmat.graph import ops
from gmat.graph.images import pooling
from gmat.graph.images.convolution import convolve, image_gradient
from gmat.graph.images.pixels import Pair, Window
from gmat.graph.tensor import Shape, Tensor


@dataclass(frozen=True)
class Conv2D(BuiltinLayer):
    """Cross-correlation plus a bias. Sizes are one number or (height, width).

    ``padding`` is ``"valid"`` (none), a number of zeros on each side, or ``"same"``: as in Keras,
    enough for ``ceil(size / stride)`` outputs, the odd one at the bottom and on the right.
    """

    filters: int
    kernel: int | Pair
    stride: int | Pair = 1
    padding: str | int | Pair = "valid"

    def __post_init__(self) -> None:
        padding = self.padding
        if not isinstance(padding, str):
            padding = checks.pair("Conv2D padding", padding, least=0)
        elif padding not in ("same", "valid"):
            raise InputError(
                f"Conv2D padding must be 'same', 'valid' or a number but is {padding!r}"
            )
        checks.settle(
            self,
            filters=checks.whole("Conv2D filters", self.filters),
            kernel=checks.pair("Conv2D kernel", self.kernel),
            stride=checks.pair("Conv2D stride", self.stride),
            padding=padding,
        )

    def window(self, shape: Shape) -> Window:
        image = np.array(image_size(shape))
        kernel, stride = np.array(self.kernel), np.array(self.stride)
        if self.padding == "same":
            output = -(-image // stride)
            before = np.maximum((output - 1) * stride + kernel - image, 0) // 2
        else:
            before = np.array((0, 0) if self.padding == "valid" else self.padding)
            output = (image + 2 * before - kernel) // stride + 1
        if min(output) < 1:
            raise InputError(
                f"has a kernel of {self.kernel}, larger than its image of {shape[:2]}; "
                "use a smaller kernel or padding='same'"
            )
        return Window(*((int(a), int(b)) for a, b in (kernel, stride, before, output)))

    def output_shape(self, shape: Shape) -> Shape:
        return (*self.window(shape).output, self.filters)

    def init(self, shape: Shape, rng: np.random.Generator) -> tuple[Any, Any]:
        weights = initial_weights((*self.window(shape).size, shape[2], self.filters), rng)
        return (weights, filled(self.filters, 0)), ()

    def forward(self, params: Any, x: Tensor, ctx: Context) -> tuple[Tensor, Any]:
        filters, bias = params
        y, filters_gradient = convolve(x, filters, self.window(x.shape[1:]), bias)
        return y, (filters_gradient, x.shape[1:])

    def backward(self, params: Any, saved: Any, dy: Tensor, ctx: Context) -> tuple[Tensor, Any]:
        filters, (filters_gradient, shape) = params[0], saved
        dx = image_gradient(dy, filters, self.window(shape), image_size(shape))
        return dx, (filters_gradient(dy), ops.column_sums(dy))


@dataclass(frozen=True)
class _Pool(BuiltinLayer):
    size: Any = 2

    def __post_init__(self) -> None:
        checks.settle(self, size=checks.pair(f"{type(self).__name__} size", self.size))

    def output_shape(self, shape: Shape) -> Shape:
        height, width = image_size(shape)
        if self.size[0] > height or self.size[1] > width:
            raise InputError(
                f"has a window of {self.size}, larger than its image of {shape[:2]}; "
                "use a smaller window"
            )
        return height // self.size[0], width // self.size[1], shape[2]


@dataclass(frozen=True)
class MaxPool2D(_Pool):
    """The maximum of each window of ``size``. Windows do not overlap, and a partial one is cut."""

    def forward(self, params: Any, x: Tensor, ctx: Context) -> tuple[Tensor, Any]:
        y, winners = pooling.max_pool(x, self.size)
        return y, (winners, x.shape[1:])

    def backward(self, params: Any, saved: Any, dy: Tensor, ctx: Context) -> tuple[Tensor, Any]:
        winners, shape = saved
        return pooling.max_pool_backward(dy, winners, self.size, shape), ()


@dataclass(frozen=True)
class AvgPool2D(_Pool):
    """The mean of each window of ``size``. Windows do not overlap, and a partial one is cut."""

    def forward(self, params: Any, x: Tensor, ctx: Context) -> tuple[Tensor, Any]:
        return pooling.average_pool(x, self.size), x.shape[1:]

    def backward(self, params: Any, saved: Any, dy: Tensor, ctx: Context) -> tuple[Tensor, Any]:
        return pooling.average_pool_backward(dy, self.size, saved), ()


@dataclass(frozen=True)
class GlobalAvgPool2D(BuiltinLayer):
    """The mean of each channel over the whole image."""

    def output_shape(self, shape: Shape) -> Shape:
        image_size(shape)
        return shape[2:]

    def forward(self, params: Any, x: Tensor, ctx: Context) -> tuple[Tensor, Any]:
        height, width = image = image_size(x.shape[1:])
        return ops.apply(lambda total: total / (height * width), pooling.pixel_sums(x)), image

    def backward(self, params: Any, saved: Any, dy: Tensor, ctx: Context) -> tuple[Tensor, Any]:
        rows, channels = dy.shape
        return pooling.average_pool_backward(dy.reshape((rows, 1, 1, channels)), saved, saved), ()
