"""Transcendental functions as arithmetic, for targets that lack them or keep them scalar.

Each takes the float's width in ``bits`` and ``call(op, *arguments)``, which carries out a
primitive. Four of those are known to the CPU kernels alone: "round", "power_of_two" of a whole
number, and the "exponent" and the "mantissa" (in [1, 2)) of a positive number.
"""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

Call = Callable[..., Any]
FUNCTIONS = "exp", "log", "tanh", "erf", "power"

# ln 2 in two parts. The first has so few bits that a whole number times it is exact.
_LN2_HIGH = 355 / 512
_LN2_LOW = -2.1219444005469058277e-4


def _horner(x: Any, coefficients: Sequence[float]) -> Any:
    total = coefficients[-1]
    for coefficient in reversed(coefficients[:-1]):
        total = total * x + coefficient
    return total


def _clamp(x: Any, low: float, high: float, call: Call) -> Any:
    return call("minimum", call("maximum", x, low), high)


def _split_exp(x: Any, bits: int, call: Call) -> tuple[Any, Any]:
    """``n`` and ``q`` such that ``exp(x) = 2**n * (1 + q)``."""
    n = call("round", x * (1 / math.log(2)))
    r = x - n * _LN2_HIGH - n * _LN2_LOW
    terms = 7 if bits == 32 else 13
    return n, r * _horner(r, [1 / math.factorial(k + 1) for k in range(terms)])


def exp(x: Any, bits: int, call: Call) -> Any:
    limit = 110 if bits == 32 else 760
    n, q = _split_exp(_clamp(x, -limit, limit, call), bits, call)
    half = call("round", n * 0.5)  # in two factors, so that the product over- and underflows
    return (q + 1) * call("power_of_two", half) * call("power_of_two", n - half)


def tanh(x: Any, bits: int, call: Call) -> Any:
    n, q = _split_exp(_clamp(x + x, -40, 40, call), bits, call)
    scale = call("power_of_two", n)
    expm1 = scale * q + (scale - 1)
    return expm1 / (expm1 + 2)


def log(x: Any, bits: int, call: Call) -> Any:
    mantissa = call("mantissa", x)
    high = mantissa > math.sqrt(2)
    mantissa = call("where", high, mantissa * 0.5, mantissa)
    s = (mantissa - 1) / (mantissa + 1)
    atanh = s * _horner(s * s, [2 / (2 * k + 1) for k in range(5 if bits == 32 else 11)])
    usual = call("where", x < math.inf, (call("exponent", x) + high) * math.log(2) + atanh, x)
    return call("where", x > 0, usual, call("where", x == 0, -math.inf, math.nan))


def power(x: Any, y: Any, bits: int, call: Call) -> Any:
    size = exp(y * log(call("abs", x), bits, call), bits, call)
    signed = call("where", call("round", y * 0.5) == y * 0.5, size, -size)
    of_negative = call("where", call("round", y) == y, signed, math.nan)
    return call("where", (y == 0) | (x == 1), 1, call("where", x < 0, of_negative, size))


@functools.cache
def _erf_ratio() -> tuple[list[float], list[float]]:
    """P and Q, fitted to the standard library, with ``erf(x) = x * P(x**2) / Q(x**2)`` up to 4."""
    x = 2 + 2 * np.cos(np.linspace(0, np.pi, 400, endpoint=False))
    wanted, powers = np.vectorize(math.erf)(x) / x, np.vander(x * x / 16, 7, increasing=True)
    q = np.eye(7)[0]
    for _ in range(5):  # least squares of P - wanted * Q, weighed by the last Q
        system = np.hstack([powers[:, :6], -wanted[:, None] * powers[:, 1:]])
        weights = 1 / (wanted * (powers @ q))
        found = np.linalg.lstsq(system * weights[:, None], wanted * weights, rcond=None)[0]
        q = np.append(1, found[6:])
    scales = 16.0 ** -np.arange(7)
    return (found[:6] * scales[:6]).tolist(), (q * scales).tolist()


@functools.cache
def _erf_fits() -> tuple[list[float], list[float]]:
    """Chebyshev interpolants of the standard library's erf, as powers of a variable in [-1, 1]."""

    def near(t: float) -> float:
        x = math.sqrt((t + 1) / 2)
        return math.erf(x) / x

    def far(t: float) -> float:
        x = 12 / (5 * t + 7)
        return math.erfc(x) * math.exp(x * x)

    def fit(function: Callable[[float], float], degree: int) -> list[float]:
        chebyshev = np.polynomial.chebyshev
        series = chebyshev.chebinterpolate(np.vectorize(function), degree)
        return [float(c) for c in chebyshev.cheb2poly(series)]

    return fit(near, 12), fit(far, 21)


def erf(x: Any, bits: int, call: Call) -> Any:
    if bits == 32:  # one ratio is exact enough, at a third of the cost
        p, q = _erf_ratio()
        ratio = x * _horner(x * x, p) / _horner(x * x, q)
        return call("where", call("abs", x) >= 3.9, call("where", x < 0, -1, 1), ratio)
    near, far = _erf_fits()
    small = _clamp(x, -1, 1, call)
    large = _clamp(call("abs", x), 1, 6, call)  # erf(6) rounds to 1
    outer = 1 - call("exp", -large * large) * _horner(2.4 / large - 1.4, far)
    inner = small * _horner(2 * small * small - 1, near)
    return call("where", large > 1, outer * small, inner)
