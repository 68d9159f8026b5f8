"""The stand-in for a number that a formula is traced with."""

from __future__ import annotations

import numbers
from typing import Any, NoReturn

from gmat.errors import InputError

# How many arguments each primitive takes. A comparison gives 1 or 0.
ARITY = {
    **dict.fromkeys(("negative", "abs", "exp", "log", "sqrt", "tanh", "erf"), 1),
    **dict.fromkeys(("add", "subtract", "multiply", "divide", "power", "maximum", "minimum"), 2),
    **dict.fromkeys(("less", "less_equal", "equal", "not_equal"), 2),
    "where": 3,
}
REDUCTIONS = ("row_sum", "row_max")

_SUPPORTED = "+ - * / **, comparisons and gmat.exp, log, sqrt, tanh, erf, abs, maximum, minimum"
_LARGEST_UNROLLED_POWER = 64


class Expression:
    """A primitive applied to expressions; or an "input" or "constant", with its ``value``."""

    __slots__ = ("arguments", "op", "value")

    def __init__(self, op: str, *arguments: Any, value: float = 0) -> None:
        self.op = op
        self.arguments = tuple(as_expression(argument) for argument in arguments)
        self.value = value

    def __add__(self, other: Any) -> Expression:
        return Expression("add", self, other)

    def __sub__(self, other: Any) -> Expression:
        return Expression("subtract", self, other)

    def __mul__(self, other: Any) -> Expression:
        return Expression("multiply", self, other)

    def __truediv__(self, other: Any) -> Expression:
        return Expression("divide", self, other)

    def __rsub__(self, other: Any) -> Expression:
        return Expression("subtract", other, self)

    def __rtruediv__(self, other: Any) -> Expression:
        return Expression("divide", other, self)

    def __pow__(self, other: Any) -> Expression:
        exponent = as_expression(other)
        if exponent.op == "constant":
            n = exponent.value
            if n == 0.5:
                return Expression("sqrt", self)
            if abs(n) <= _LARGEST_UNROLLED_POWER and n == int(n):
                return 1 / self._whole_power(int(-n)) if n < 0 else self._whole_power(int(n))
        return Expression("power", self, exponent)

    def _whole_power(self, n: int) -> Expression:
        if n < 2:
            return self if n else as_expression(1)
        half = self._whole_power(n // 2)
        return half * half * self if n % 2 else half * half

    def __rpow__(self, other: Any) -> Expression:
        return Expression("power", other, self)

    def __neg__(self) -> Expression:
        return Expression("negative", self)

    def __pos__(self) -> Expression:
        return self

    def __abs__(self) -> Expression:
        return Expression("abs", self)

    def __lt__(self, other: Any) -> Expression:
        return Expression("less", self, other)

    def __le__(self, other: Any) -> Expression:
        return Expression("less_equal", self, other)

    def __gt__(self, other: Any) -> Expression:
        return Expression("less", other, self)

    def __ge__(self, other: Any) -> Expression:
        return Expression("less_equal", other, self)

    def __eq__(self, other: Any) -> Expression:  # type: ignore[override]
        return Expression("equal", self, other)

    def __ne__(self, other: Any) -> Expression:  # type: ignore[override]
        return Expression("not_equal", self, other)

    def __or__(self, other: Any) -> Expression:
        return Expression("maximum", self, other)

    def __invert__(self) -> Expression:
        return self == 0

    __radd__ = __add__
    __rmul__ = __and__ = __mul__
    __hash__ = object.__hash__

    def __bool__(self) -> NoReturn:
        raise InputError(
            "a formula cannot branch on its value (if, and, or, max, min); "
            "use gmat.where(condition, a, b), gmat.maximum or gmat.minimum"
        )

    def __float__(self) -> NoReturn:
        raise InputError(f"a formula cannot pass its value to other code; use {_SUPPORTED}")

    def __array__(self, *_: Any, **__: Any) -> NoReturn:
        raise InputError(f"a formula cannot use NumPy's arrays; use gmat.where, {_SUPPORTED}")

    def __array_ufunc__(self, ufunc: Any, method: str, *arguments: Any) -> Expression:
        # Reached by ``numpy.float32(2) * x`` as well as by ``numpy.exp(x)``.
        first, *rest = map(as_expression, arguments)
        name = {"absolute": "abs"}.get(ufunc.__name__, ufunc.__name__)
        if name in ("greater", "greater_equal"):
            return Expression(name.replace("greater", "less"), *rest, first)
        if method != "__call__" or name not in ARITY:
            raise InputError(f"a formula cannot use numpy.{name}; use {_SUPPORTED}")
        return first ** rest[0] if name == "power" else Expression(name, first, *rest)


def as_expression(value: Any) -> Expression:
    if isinstance(value, Expression):
        return value
    if isinstance(value, numbers.Real) or getattr(value, "shape", None) == ():
        return Expression("constant", value=float(value))
    raise InputError(f"a formula works on single numbers but met a {type(value).__name__}")
