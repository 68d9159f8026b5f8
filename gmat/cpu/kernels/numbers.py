"""What differs between a product in float32 and one in bfloat16, which is held as int16.

Each primitive goes by the type of its pointer. Bfloat16 is multiplied in pairs, as int32.
"""

from typing import Any

from llvmlite import ir
from numba import types

from gmat.cpu.kernels.machine import I32, call_llvm, primitive
from gmat.cpu.kernels.vectors import Vector, shuffle, sized, spread, suffix, vector_at
from gmat.cpu.layout import LANES

_I16 = ir.IntType(16)


class _BFloat(ir.Type):  # llvmlite has none
    def _to_string(self) -> str:
        return "bfloat"


_BFLOAT = _BFloat()


def _multiplied(p: Any, width: Any) -> Vector | None:
    return sized(types.float32 if p.dtype == types.float32 else types.int32, width)


def _column(lane: int) -> int:
    """Of each 32 columns, x86 interleaves the first four of every eight, and then the others."""
    return lane // 32 * 32 + lane % 16 // 4 * 8 + lane % 32 // 16 * 4 + lane % 4


def emit_put(builder: Any, p: Any, index: Any, vector: Any) -> None:
    if p.type.pointee == _I16:
        name, count = "llvm.x86.avx512bf16.cvtneps2bf16.512", vector.type.count
        vector = call_llvm(builder, name, ir.VectorType(_BFLOAT, count), vector)
        vector = builder.bitcast(vector, ir.VectorType(_I16, count))
    builder.store(vector, vector_at(builder, vector.type, p, index), align=1)


@primitive(lambda p, index, vector: types.void)
def put(builder: Any, _: Any, p: Any, index: Any, vector: Any) -> None:
    """Store a vector of float32, rounded to the nearest of what ``p`` points to."""
    emit_put(builder, p, index, vector)


@primitive(lambda p, index, width: _multiplied(p, width))
def factor(builder: Any, kind: Any, p: Any, index: Any, _: Any) -> Any:
    """In every lane, the number at ``index``, or the pair that begins there."""
    at = builder.bitcast(builder.gep(p, [index]), kind.element.as_pointer())
    return spread(builder, builder.load(at), kind.count)


@primitive(lambda p, index, partner, width: _multiplied(p, width))
def weights(builder: Any, kind: Any, p: Any, index: Any, partner: Any, _: Any) -> Any:
    """The numbers from ``index`` on; for bfloat16, paired with those from ``partner`` on.

    Pairs come in the order that is quickest to make, and so do their sums, until ``in_order``.
    """
    stored = ir.VectorType(p.type.pointee, kind.count)
    first = builder.load(vector_at(builder, stored, p, index), align=1)
    if stored == kind:
        return first
    second = builder.load(vector_at(builder, stored, p, partner), align=1)
    columns = map(_column, range(kind.count)) if kind.count > 16 else range(16)
    order = [i for column in columns for i in (column, column + kind.count)]
    return builder.bitcast(shuffle(builder, first, second, order), kind)


@primitive(lambda sums: sums)
def in_order(builder: Any, _: Any, sums: Any) -> Any:
    """The sums of 32 columns of pairs."""
    return shuffle(builder, sums, sums, sorted(range(32), key=_column))


@primitive(lambda a, b, c: c)
def multiply_add(builder: Any, kind: Any, a: Any, b: Any, c: Any) -> Any:
    """``a * b + c``, with both products of each pair."""
    if a.type.element != I32:
        return call_llvm(builder, f"llvm.fmuladd.{suffix(kind)}", kind, a, b, c)
    every = range(kind.count)
    for first in every[::LANES]:  # LLVM does not lay this one over the registers by itself
        lanes = every[first : first + LANES]
        x, y, z = (shuffle(builder, v, v, list(lanes)) for v in (a, b, c))
        x, y = (builder.bitcast(v, ir.VectorType(_BFLOAT, 2 * LANES)) for v in (x, y))
        z = call_llvm(builder, "llvm.x86.avx512bf16.dpbf16ps.512", z.type, z, x, y)
        z = shuffle(builder, z, z, [i % LANES for i in every])
        c = shuffle(builder, c, z, [i + kind.count * (i in lanes) for i in every])
    return c
