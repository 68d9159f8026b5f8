"""Activations. Each is one formula; its backward pass is derived from that."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import gmat
from gdeep import checks
from gdeep.errors import InputError
from gdeep.layers.base import BuiltinLayer
from gdeep.layers.passes import Context
from gmat.formula.functions import row_max, row_sum
from gmat.formula.traced import from_steps, trace
from gmat.graph import ops
from gmat.graph.tensor import Tensor


def sigmoid(x: Any) -> Any:
    small = gmat.exp(gmat.where(x < 0, x, -x))  # never overflows
    return gmat.where(x < 0, small, 1) / (1 + small)


def softmax(x: Any) -> Any:
    raised = gmat.exp(x - row_max(x))
    return raised * (1 / row_sum(raised))


def log_softmax(x: Any) -> Any:
    shifted = x - row_max(x)
    return shifted - gmat.log(row_sum(gmat.exp(shifted)))


class _Elementwise(BuiltinLayer):
    def function(self, x: Any) -> Any:
        raise NotImplementedError

    def forward(self, params: Any, x: Tensor, ctx: Context) -> tuple[Tensor, Any]:
        return ops.apply(self.function, x), x

    def backward(self, params: Any, saved: Any, dy: Tensor, ctx: Context) -> tuple[Tensor, Any]:
        return ops.apply(lambda dy, x: dy * gmat.grad(self.function)(x), dy, saved), ()


@dataclass(frozen=True, repr=False)
class Activation(_Elementwise):
    """Any function of one number, written with arithmetic and gmat's functions.

    It is traced at once and kept as plain data, so a model file needs no copy of the function.
    """

    formula: Callable[[Any], Any] | tuple[Any, ...]

    def __post_init__(self) -> None:
        steps: Any = self.formula
        if callable(steps):
            try:
                traced = trace(steps, 1)
            except (TypeError, AttributeError) as error:
                raise InputError(
                    "Activation needs a function of one number, written with + - * / **, "
                    f"comparisons and gmat's functions: {error}"
                ) from error
            if len(traced.outputs) != 1:
                raise InputError("Activation needs a function that returns one number")
            steps = traced.steps
        checks.settle(self, formula=from_steps(steps).steps)

    def function(self, x: Any) -> Any:
        return from_steps(self.formula)(x)[0]

    def __repr__(self) -> str:
        return "Activation(...)"


@dataclass(frozen=True)
class ReLU(_Elementwise):
    """``max(x, 0)``."""

    def function(self, x: Any) -> Any:
        return gmat.maximum(x, 0)

    def forward(self, params: Any, x: Tensor, ctx: Context) -> tuple[Tensor, Any]:
        # The slope is 0 or 1, so a byte of it is kept in place of x.
        slope = x.graph.scratch(x.shape, "uint8")
        return ops.apply_many(lambda x: (self.function(x), x > 0), x, out=[None, slope])[0], slope

    def backward(self, params: Any, saved: Any, dy: Tensor, ctx: Context) -> tuple[Tensor, Any]:
        return ops.apply(lambda dy, slope: gmat.where(slope, dy, 0), dy, saved), ()


@dataclass(frozen=True)
class Sigmoid(_Elementwise):
    """``1 / (1 + exp(-x))``."""

    def function(self, x: Any) -> Any:
        return sigmoid(x)


@dataclass(frozen=True)
class Tanh(_Elementwise):
    """The hyperbolic tangent."""

    def function(self, x: Any) -> Any:
        return gmat.tanh(x)


@dataclass(frozen=True)
class GELU(_Elementwise):
    """``x * Phi(x)`` with the exact normal distribution, not the tanh approximation."""

    def function(self, x: Any) -> Any:
        return x * (0.5 + 0.5 * gmat.erf(x * math.sqrt(0.5)))


@dataclass(frozen=True)
class Softmax(BuiltinLayer):
    """``exp(x) / sum(exp(x))`` along the last axis."""

    def forward(self, params: Any, x: Tensor, ctx: Context) -> tuple[Tensor, Any]:
        y = ops.apply(softmax, x)
        return y, y

    def backward(self, params: Any, saved: Any, dy: Tensor, ctx: Context) -> tuple[Tensor, Any]:
        return ops.apply(lambda dy, y: y * (dy - row_sum(dy * y)), dy, saved), ()


@dataclass(frozen=True)
class LogSoftmax(BuiltinLayer):
    """``x - log(sum(exp(x)))`` along the last axis."""

    def forward(self, params: Any, x: Tensor, ctx: Context) -> tuple[Tensor, Any]:
        y = ops.apply(log_softmax, x)
        return y, y

    def backward(self, params: Any, saved: Any, dy: Tensor, ctx: Context) -> tuple[Tensor, Any]:
        return ops.apply(lambda dy, y: dy - gmat.exp(y) * row_sum(dy), dy, saved), ()
