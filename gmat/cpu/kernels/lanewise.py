"""A formula's primitives on vectors, under the names that formulas give them."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types

from gmat import noise
from gmat.cpu.kernels.machine import I32, call_llvm, primitive
from gmat.cpu.kernels.vectors import (
    Vector,
    first_lanes,
    shuffle,
    sized,
    spread,
    suffix,
)

_FUSABLE = ("contract",)  # a product and a sum may round once


def _filled(kind: Any, value: float) -> Any:
    return kind([value] * kind.count)


def _bits_of(builder: Any, x: Any) -> tuple[Any, int, int]:
    """The lanes as whole numbers, the width of the mantissa and the bias of the exponent."""
    is_single = isinstance(x.type.element, ir.FloatType)
    whole = ir.VectorType(ir.IntType(32 if is_single else 64), x.type.count)
    return builder.bitcast(x, whole), *((23, 127) if is_single else (52, 1023))


def _power_of_two(builder: Any, kind: Any, n: Any) -> Any:
    _, width, bias = _bits_of(builder, n)
    # Adding 2**width leaves the biased exponent in the low bits, and a NaN does no harm.
    bits, _, _ = _bits_of(builder, builder.fadd(n, _filled(kind, 2.0**width + bias)))
    return builder.bitcast(builder.shl(bits, _filled(bits.type, width)), kind)


def _exponent(builder: Any, kind: Any, x: Any) -> Any:
    bits, width, bias = _bits_of(builder, x)
    biased = builder.lshr(bits, _filled(bits.type, width))
    return builder.sitofp(builder.sub(biased, _filled(bits.type, bias)), kind)


def _mantissa(builder: Any, kind: Any, x: Any) -> Any:
    bits, width, bias = _bits_of(builder, x)
    fraction = builder.and_(bits, _filled(bits.type, (1 << width) - 1))
    return builder.bitcast(builder.or_(fraction, _filled(bits.type, bias << width)), kind)


def _extreme(builder: Any, comparison: str, a: Any, b: Any) -> Any:
    a_wins = builder.or_(
        builder.fcmp_ordered(comparison, a, b), builder.fcmp_unordered("uno", a, a)
    )
    return builder.select(a_wins, a, b)


def _llvm(name: str) -> Callable[..., Any]:
    return lambda builder, kind, x: call_llvm(builder, f"llvm.{name}.{suffix(kind)}", kind, x)


def _comparison(symbol: str) -> Callable[..., Any]:
    def emit(builder: Any, kind: Any, a: Any, b: Any) -> Any:
        compare = builder.fcmp_unordered if symbol == "!=" else builder.fcmp_ordered
        return builder.select(compare(symbol, a, b), _filled(kind, 1.0), kind(None))

    return emit


def _reduction(combine: str) -> Callable[..., Any]:
    def emit(builder: Any, kind: Any, x: Any) -> Any:
        distance = kind.count
        while distance := distance // 2:  # a butterfly, which leaves the result in every lane
            other = shuffle(builder, x, x, [lane ^ distance for lane in range(kind.count)])
            x = _EMITTERS[combine](builder, kind, x, other)
        return x

    return emit


_EMITTERS: dict[str, Callable[..., Any]] = {
    "add": lambda builder, kind, a, b: builder.fadd(a, b, flags=_FUSABLE),
    "subtract": lambda builder, kind, a, b: builder.fsub(a, b, flags=_FUSABLE),
    "multiply": lambda builder, kind, a, b: builder.fmul(a, b, flags=_FUSABLE),
    "divide": lambda builder, kind, a, b: builder.fdiv(a, b),
    "negative": lambda builder, kind, x: builder.fneg(x),
    "maximum": lambda builder, kind, a, b: _extreme(builder, ">", a, b),
    "minimum": lambda builder, kind, a, b: _extreme(builder, "<", a, b),
    "where": lambda builder, kind, condition, a, b: builder.select(
        builder.fcmp_unordered("!=", condition, kind(None)), a, b
    ),
    "abs": _llvm("fabs"),
    "sqrt": _llvm("sqrt"),
    "round": _llvm("rint"),
    "less": _comparison("<"),
    "less_equal": _comparison("<="),
    "equal": _comparison("=="),
    "not_equal": _comparison("!="),
    "power_of_two": _power_of_two,
    "exponent": _exponent,
    "mantissa": _mantissa,
    "row_sum": _reduction("add"),
    "row_max": _reduction("maximum"),
}
PRIMITIVES = {op: primitive(lambda first, *_: first)(emit) for op, emit in _EMITTERS.items()}


@primitive(lambda value, dtype, width: sized(dtype.instance_type, width))
def constant(builder: Any, kind: Any, value: Any, dtype: Any, width: Any) -> Any:
    return spread(builder, builder.fptrunc(value, kind.element), kind.count)


def converter(source: str, target: str) -> Any:
    """The primitive that turns a vector of one dtype into another, to or from floats."""

    def emit(builder: Any, kind: Any, x: Any) -> Any:
        if not target.startswith("float"):
            return (builder.fptoui if target.startswith("u") else builder.fptosi)(x, kind)
        if source.startswith("float"):
            return (builder.fpext if source < target else builder.fptrunc)(x, kind)
        return (builder.uitofp if source.startswith("u") else builder.sitofp)(x, kind)

    return primitive(lambda x: Vector(getattr(types, target), x.width))(emit)


@primitive(lambda count, a, b: a)
def first_else(builder: Any, kind: Any, count: Any, a: Any, b: Any) -> Any:
    """``count`` lanes of ``a``, and the rest of ``b``."""
    return builder.select(first_lanes(builder, count, kind.count), a, b)


@primitive(lambda places, key: Vector(types.float32, places.width))
def uniform(builder: Any, kind: Any, z: Any, key: Any) -> Any:
    """See ``gmat.noise.uniform_at``."""

    def stir(z: Any, shift: int) -> Any:
        return builder.xor(z, builder.lshr(z, _filled(z.type, shift)))

    z = builder.mul(stir(z, 16), _filled(z.type, noise.FIRST_MULTIPLIER))
    z = builder.xor(z, spread(builder, builder.trunc(key, I32), kind.count))
    z = builder.mul(stir(z, 15), _filled(z.type, noise.SECOND_MULTIPLIER))
    top = builder.lshr(stir(z, 16), _filled(z.type, 8))
    return builder.fmul(builder.sitofp(top, kind), _filled(kind, 2.0**-24))
