"""Symbolic differentiation, forwards, so that a branch not taken cannot leak a NaN."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from gmat.errors import InputError
from gmat.formula import functions as fn
from gmat.formula.expression import Expression
from gmat.formula.traced import Formula, build, trace

# A derivative that is zero everywhere is None, which keeps its terms out of the formula.
Slope = Expression | None


def _times(slope: Slope, factor: Any) -> Slope:
    if slope is None:
        return None
    return factor if slope.op == "constant" and slope.value == 1 else slope * factor  # type: ignore[no-any-return]


def _plus(a: Slope, b: Slope) -> Slope:
    return b if a is None else a if b is None else a + b


def _choose(condition: Any, a: Slope, b: Slope) -> Slope:
    return Expression("where", condition, 0 if a is None else a, 0 if b is None else b)


def _minus(slope: Slope) -> Slope:
    return None if slope is None else -slope


def _lowered(exponent: Expression) -> Any:
    return exponent.value - 1 if exponent.op == "constant" else exponent - 1


# For each primitive: its result y, then its arguments, then their slopes.
_RULES: dict[str, Callable[..., Slope]] = {
    "add": lambda y, a, b, da, db: _plus(da, db),
    "subtract": lambda y, a, b, da, db: _plus(da, _minus(db)),
    "multiply": lambda y, a, b, da, db: _plus(_times(da, b), _times(db, a)),
    "divide": lambda y, a, b, da, db: _times(_plus(da, _times(db, -y)), 1 / b),
    "power": lambda y, a, b, da, db: _plus(
        _times(da, b * a ** _lowered(b)), _times(db, y * fn.log(a))
    ),
    "negative": lambda y, a, da: _minus(da),
    "abs": lambda y, a, da: _times(da, (a > 0) - (a < 0)),
    "exp": lambda y, a, da: _times(da, y),
    "log": lambda y, a, da: _times(da, 1 / a),
    "sqrt": lambda y, a, da: _times(da, 0.5 / y),
    "tanh": lambda y, a, da: _times(da, 1 - y * y),
    "erf": lambda y, a, da: _times(da, 2 / math.sqrt(math.pi) * fn.exp(-a * a)),
    "maximum": lambda y, a, b, da, db: _choose(a > b, da, db),
    "minimum": lambda y, a, b, da, db: _choose(a < b, da, db),
    "where": lambda y, c, a, b, dc, da, db: _choose(c, da, db),
}


def _with_slope(op: str, *arguments: Any) -> tuple[Expression, Slope]:
    if op == "constant":
        return build(op, *arguments), None
    values, slopes = zip(*arguments, strict=True)
    result = build(op, *values)
    if op not in _RULES or all(slope is None for slope in slopes):  # comparisons are flat
        return result, None
    return result, _RULES[op](result, *values, *slopes)


def derivative(formula: Formula, inputs: int, argument: int = 0) -> Formula:
    """The derivative of each output with respect to input number ``argument``."""

    def slopes(*xs: Expression) -> list[Any]:
        seeds = [(x, build("constant", 1) if i == argument else None) for i, x in enumerate(xs)]
        return [0 if s is None else s for _, s in formula.evaluate(seeds, _with_slope)]

    return trace(slopes, inputs)


def grad(function: Callable[..., Any], argument: int = 0) -> Callable[..., Any]:
    """The derivative of a function of numbers with respect to one argument, as such a function.

    It takes numbers or NumPy arrays, and goes into ``grad`` again or into ``kernel``.
    """

    def slope(*xs: Any) -> Any:
        if not 0 <= argument < len(xs):
            raise InputError(f"grad is by argument {argument} but the call has {len(xs)} in all")
        formula = derivative(trace(function, len(xs)), len(xs), argument)
        results = formula(*xs) if any(isinstance(x, Expression) for x in xs) else _now(formula, xs)
        return results[0] if len(results) == 1 else tuple(results)

    return slope


def _now(formula: Formula, xs: tuple[Any, ...]) -> list[Any]:
    arrays = np.broadcast_arrays(*(np.asarray(x) + 0.0 for x in xs))
    results = fn.evaluate(np, formula, arrays, np.result_type(*arrays))
    return [np.broadcast_to(result, arrays[0].shape).copy()[()] for result in results]
