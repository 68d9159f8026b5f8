"""Dense, dropout, and the layers that only reshape, scale or add."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

import gmat
from gdeep import checks
from gdeep.errors import InputError
from gdeep.layers.base import BuiltinLayer, Layer, filled, initial_weights
from gdeep.layers.passes import Context
from gmat.graph import ops
from gmat.graph.tensor import Shape, Tensor


@dataclass(frozen=True)
class Dense(BuiltinLayer):
    """``y = x @ weights + bias``, with Glorot's uniform weights and a zero bias at first."""

    units: int

    def __post_init__(self) -> None:
        checks.settle(self, units=checks.whole("Dense units", self.units))

    def output_shape(self, shape: Shape) -> Shape:
        if len(shape) != 1:
            raise InputError(f"needs a flat input but got shape {shape}; add Flatten() before it")
        return (self.units,)

    def init(self, shape: Shape, rng: np.random.Generator) -> tuple[Any, Any]:
        return (initial_weights((shape[0], self.units), rng), filled(self.units, 0)), ()

    def forward(self, params: Any, x: Tensor, ctx: Context) -> tuple[Tensor, Any]:
        weights, bias = params
        return ops.apply(lambda y, b: y + b, ops.matmul(x, weights), bias), x

    def backward(self, params: Any, saved: Any, dy: Tensor, ctx: Context) -> tuple[Tensor, Any]:
        dx = ops.matmul(dy, ops.transposed(params[0]))
        return dx, (ops.matmul(ops.transposed(saved), dy), ops.column_sums(dy))


@dataclass(frozen=True)
class Dropout(BuiltinLayer):
    """In training, zero each number with probability ``rate`` and scale the rest up to match."""

    rate: float

    def __post_init__(self) -> None:
        checks.settle(self, rate=checks.number("Dropout rate", self.rate, least=0, below=1))

    def forward(self, params: Any, x: Tensor, ctx: Context) -> tuple[Tensor, Any]:
        if not ctx.training or not self.rate:
            return x, None

        def drop(x: Any, draw: Any) -> Any:
            return x * gmat.where(draw < self.rate, 0, 1 / (1 - self.rate))

        return ops.apply(drop, x, ctx.uniform(x.shape)), None

    def backward(self, params: Any, saved: Any, dy: Tensor, ctx: Context) -> tuple[Tensor, Any]:
        # The mask is a function of position, so drawing it again is cheaper than keeping it.
        return self.forward(params, dy, ctx)[0], ()


@dataclass(frozen=True)
class Flatten(BuiltinLayer):
    """Join all axes of a row into one, the last varying fastest."""

    def output_shape(self, shape: Shape) -> Shape:
        return (math.prod(shape),)

    def forward(self, params: Any, x: Tensor, ctx: Context) -> tuple[Tensor, Any]:
        return x.reshape((x.shape[0], *self.output_shape(x.shape[1:]))), x.shape

    def backward(self, params: Any, saved: Any, dy: Tensor, ctx: Context) -> tuple[Tensor, Any]:
        return dy.reshape(saved), ()


@dataclass(frozen=True)
class Rescale(BuiltinLayer):
    """``y = x * scale + offset``."""

    scale: float
    offset: float = 0.0

    def __post_init__(self) -> None:
        scale = checks.number("Rescale scale", self.scale)
        checks.settle(self, scale=scale, offset=checks.number("Rescale offset", self.offset))

    def forward(self, params: Any, x: Tensor, ctx: Context) -> tuple[Tensor, Any]:
        return ops.apply(lambda x: x * self.scale + self.offset, x), None

    def backward(self, params: Any, saved: Any, dy: Tensor, ctx: Context) -> tuple[Tensor, Any]:
        return ops.apply(lambda dy: dy * self.scale, dy), ()


@dataclass(frozen=True)
class Residual(BuiltinLayer):
    """``y = x + layers(x)``. The layers must keep the shape."""

    layers: Sequence[Layer]

    def __post_init__(self) -> None:
        if not isinstance(self.layers, list | tuple) or not self.layers:
            raise InputError(f"Residual needs a list of layers but got {self.layers!r:.60}")
        checks.settle(self, layers=tuple(self.layers))

    @property
    def branch(self) -> tuple[Layer, ...]:
        return tuple(self.layers)

    def forward(self, params: Any, x: Tensor, ctx: Context) -> tuple[Tensor, Any]:
        return ops.apply(lambda y, x: y + x, ctx.branch.forward(x), x), None

    def backward(self, params: Any, saved: Any, dy: Tensor, ctx: Context) -> tuple[Tensor, Any]:
        return ops.apply(lambda dx, dy: dx + dy, ctx.branch.backward(dy), dy), ()
