"""Layers that bring numbers to zero mean and unit variance, each along the last axis."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

import gmat
from gdeep import checks
from gdeep.errors import InputError
from gdeep.layers.base import BuiltinLayer, filled
from gdeep.layers.passes import Context
from gmat.formula.functions import row_sum
from gmat.graph import ops
from gmat.graph.tensor import Shape, Tensor


def _parameter_gradients(dy: Tensor, normal: Tensor) -> tuple[Tensor, Tensor]:
    return ops.column_sums(ops.apply(lambda dy, n: dy * n, dy, normal)), ops.column_sums(dy)


def _scale_and_shift(normal: Tensor, params: Any) -> Tensor:
    return ops.apply(lambda n, gamma, beta: n * gamma + beta, normal, *params)


@dataclass(frozen=True)
class BatchNorm(BuiltinLayer):
    """``gamma * (x - mean) / sqrt(variance + eps) + beta`` for each channel, as in PyTorch.

    In training the statistics are those of the global batch, and running ones move towards them
    by ``momentum``. Otherwise, and when the layer is frozen, the running ones are used.
    """

    eps: float = 1e-5
    momentum: float = 0.1

    def __post_init__(self) -> None:
        momentum = checks.number("BatchNorm momentum", self.momentum, least=0, most=1)
        checks.settle(
            self, eps=checks.number("BatchNorm eps", self.eps, above=0), momentum=momentum
        )

    def init(self, shape: Shape, rng: np.random.Generator) -> tuple[Any, Any]:
        ones, zeros = filled(shape[-1], 1), filled(shape[-1], 0)
        return (ones, zeros), (zeros, ones)

    def forward(self, params: Any, x: Tensor, ctx: Context) -> tuple[Tensor, Any]:
        mean, variance = self._batch_statistics(x, ctx) if ctx.training else ctx.state
        inverse = ops.apply(lambda v: 1 / gmat.sqrt(v + self.eps), variance)
        normal = ops.apply(lambda x, mean, inverse: (x - mean) * inverse, x, mean, inverse)
        return _scale_and_shift(normal, params), (normal, inverse)

    def _batch_statistics(self, x: Tensor, ctx: Context) -> tuple[Tensor, Tensor]:
        count = ctx.batch_rows * math.prod(x.shape[1:-1])

        def batch_mean(values: Tensor) -> Tensor:
            return ops.apply(
                lambda total: total / count, ctx.sum_over_ranks(ops.column_sums(values))
            )

        def moved(running: Tensor, batch: Tensor, factor: float) -> Tensor:
            return ops.apply(lambda r, b: r + self.momentum * (b * factor - r), running, batch)

        # Two passes: the mean of squares would lose a small variance beside a large mean.
        mean = batch_mean(x)
        variance = batch_mean(ops.apply(lambda x, mean: (x - mean) ** 2, x, mean))
        if count > 1:  # a last batch of one row says nothing of the variance
            unbiased = moved(ctx.state[1], variance, count / (count - 1))
            ctx.new_state = moved(ctx.state[0], mean, 1), unbiased
        return mean, variance

    def backward(self, params: Any, saved: Any, dy: Tensor, ctx: Context) -> tuple[Tensor, Any]:
        gamma, (normal, inverse) = params[0], saved
        grads = _parameter_gradients(dy, normal)
        if ctx.training:
            share = 1 / (ctx.batch_rows * math.prod(dy.shape[1:-1]))
            dy = ops.apply(
                lambda dy, n, dgamma, dbeta: dy - (dbeta + n * dgamma) * share,
                dy,
                normal,
                *map(ctx.sum_over_ranks, grads),
            )
        return ops.apply(lambda dy, gamma, inverse: dy * gamma * inverse, dy, gamma, inverse), grads


@dataclass(frozen=True)
class LayerNorm(BuiltinLayer):
    """``gamma * (x - mean) / sqrt(variance + eps) + beta``, by the statistics of the last axis."""

    eps: float = 1e-5

    def __post_init__(self) -> None:
        checks.settle(self, eps=checks.number("LayerNorm eps", self.eps, above=0))

    def init(self, shape: Shape, rng: np.random.Generator) -> tuple[Any, Any]:
        return (filled(shape[-1], 1), filled(shape[-1], 0)), ()

    def forward(self, params: Any, x: Tensor, ctx: Context) -> tuple[Tensor, Any]:
        width = x.shape[-1]

        def normalise(x: Any) -> tuple[Any, Any]:
            centred = x - row_sum(x) / width
            inverse = 1 / gmat.sqrt(row_sum(centred**2) / width + self.eps)
            return centred * inverse, inverse

        normal, inverse = ops.apply_many(normalise, x)
        return _scale_and_shift(normal, params), (normal, inverse)

    def backward(self, params: Any, saved: Any, dy: Tensor, ctx: Context) -> tuple[Tensor, Any]:
        width = dy.shape[-1]

        def gradient(dy: Any, gamma: Any, n: Any, inverse: Any) -> Any:
            dn = dy * gamma
            return (dn - row_sum(dn) / width - n * (row_sum(dn * n) / width)) * inverse

        return ops.apply(gradient, dy, params[0], *saved), _parameter_gradients(dy, saved[0])


@dataclass(frozen=True, repr=False)
class Standardize(BuiltinLayer):
    """``(x - mean) / deviation`` for each column, or each channel of an image, in float64.

    It comes first in a model. Unless the statistics are given, the first ``fit`` measures them and
    puts a fitted copy of this layer in its place; until then it changes nothing.
    """

    mean: Sequence[float] | None = None
    deviation: Sequence[float] | None = None

    def __post_init__(self) -> None:
        if self.mean is None and self.deviation is None:
            return
        mean = tuple(checks.number("Standardize mean", m) for m in checks.rows("mean", self.mean))
        deviations = checks.rows("deviation", self.deviation)
        deviation = tuple(checks.number("Standardize deviation", d, above=0) for d in deviations)
        checks.settle(self, mean=mean, deviation=deviation)

    def __repr__(self) -> str:
        return "Standardize()" if self.mean is None else "Standardize(...)"

    def output_shape(self, shape: Shape) -> Shape:
        if any(s is not None and len(s) != shape[-1] for s in (self.mean, self.deviation)):
            raise InputError(f"needs {shape[-1]} means and deviations for its input of {shape}")
        return shape

    def forward(self, params: Any, x: Tensor, ctx: Context) -> tuple[Tensor, Any]:
        if self.mean is None:
            return x, None
        mean = x.graph.constant(self.mean, np.float64)
        inverse = x.graph.constant(1 / np.array(self.deviation), np.float64)
        return ops.apply(lambda x, mean, inverse: (x - mean) * inverse, x, mean, inverse), inverse

    def backward(self, params: Any, saved: Any, dy: Tensor, ctx: Context) -> tuple[Tensor, Any]:
        return dy if saved is None else ops.apply(lambda dy, inverse: dy * inverse, dy, saved), ()
