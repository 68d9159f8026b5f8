"""The functions that a formula may call. On plain numbers and arrays they compute at once."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from gmat.formula import series
from gmat.formula.expression import Expression
from gmat.formula.traced import Formula


def _call(op: str, *arguments: Any) -> Any:
    if any(isinstance(argument, Expression) for argument in arguments):
        return Expression(op, *arguments)
    return compute(np, op, *arguments)


def compute(xp: Any, op: str, *arguments: Any) -> Any:
    """One primitive on arrays of the array library ``xp``."""
    if op == "erf":  # NumPy has none
        return series.erf(arguments[0], 64, lambda *call: compute(xp, *call))
    if op == "where":
        return xp.where(arguments[0] != 0, *arguments[1:])
    if op in ("row_sum", "row_max"):
        return getattr(xp, op.removeprefix("row_"))(arguments[0], axis=-1, keepdims=True)
    return getattr(xp, op)(*arguments)


def evaluate(xp: Any, formula: Formula, inputs: Sequence[Any], dtype: Any) -> list[Any]:
    """A whole formula on arrays of the array library ``xp``, every step in ``dtype``."""

    def primitive(op: str, *arguments: Any) -> Any:
        if op == "constant":
            return xp.full((), arguments[0], dtype)
        return compute(xp, op, *arguments).astype(dtype, copy=False)

    with np.errstate(all="ignore"):  # both sides of a `where` are computed
        return formula.evaluate(inputs, primitive)


def exp(x: Any) -> Any:
    return _call("exp", x)


def log(x: Any) -> Any:
    return _call("log", x)


def sqrt(x: Any) -> Any:
    return _call("sqrt", x)


def tanh(x: Any) -> Any:
    return _call("tanh", x)


def erf(x: Any) -> Any:
    return _call("erf", x)


def absolute(x: Any) -> Any:
    return _call("abs", x)


def maximum(a: Any, b: Any) -> Any:
    """The larger, or NaN if either is. At a tie the derivative is that of ``b``."""
    return _call("maximum", a, b)


def minimum(a: Any, b: Any) -> Any:
    """The smaller, or NaN if either is. At a tie the derivative is that of ``b``."""
    return _call("minimum", a, b)


def where(condition: Any, a: Any, b: Any) -> Any:
    """``a`` where the condition holds, else ``b``. The other may be NaN; so may its derivative."""
    return _call("where", condition, a, b)


def row_sum(x: Any) -> Any:
    """The sum along the last axis."""
    return _call("row_sum", x)


def row_max(x: Any) -> Any:
    """The maximum along the last axis."""
    return _call("row_max", x)
