"""Finding the lanes of a vector that are not zero."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from gmat.cpu.kernels.machine import I32, I64, call_llvm, primitive
from gmat.cpu.kernels.vectors import suffix
from gmat.cpu.target import has


def _as_bits(kind: Any) -> Any:
    return kind if isinstance(kind.element, ir.IntType) else ir.VectorType(I32, kind.count)


@primitive(lambda a, b: a)
def either(builder: Any, kind: Any, a: Any, b: Any) -> Any:
    """A vector that is zero only where both are."""
    bits = _as_bits(kind)
    return builder.bitcast(builder.or_(builder.bitcast(a, bits), builder.bitcast(b, bits)), kind)


def _are_nonzero(builder: Any, vector: Any) -> Any:
    """By the bits: a NaN counts, and so does what ``either`` makes of two numbers."""
    bits = _as_bits(vector.type)
    unsigned = bits([2 ** (bits.element.width - 1) - 1] * bits.count)  # -0.0 is zero too
    size = builder.and_(builder.bitcast(vector, bits), unsigned)
    return builder.icmp_unsigned("!=", size, bits(None))


@primitive(lambda vector: types.int64)
def nonzero_lanes(builder: Any, _: Any, vector: Any) -> Any:
    """A bit for each lane that is not zero."""
    mask = builder.bitcast(_are_nonzero(builder, vector), ir.IntType(vector.type.count))
    return builder.zext(mask, I64)


@primitive(lambda vector: vector)
def nonzeros_first(builder: Any, kind: Any, vector: Any) -> Any:
    """The lanes that are not zero, side by side, and then anything."""
    mask = _are_nonzero(builder, vector)
    if not has("avx2") or kind.count != 8:
        name = f"llvm.experimental.vector.compress.{suffix(kind)}"
        return call_llvm(builder, name, kind, vector, mask, kind(ir.Undefined))
    # LLVM would move them one by one. A table has the right order for each mask.
    orders = bytes(i for m in range(256) for i in sorted(range(8), key=lambda i: ~m >> i & 1))
    table = cgutils.global_constant(builder, "orders", cgutils.make_bytearray(orders))
    table = builder.bitcast(table, ir.VectorType(ir.IntType(8), 8).as_pointer())
    row = builder.gep(table, [builder.zext(builder.bitcast(mask, ir.IntType(8)), I64)])
    order = builder.zext(builder.load(row, align=1), ir.VectorType(I32, 8))
    return call_llvm(builder, "llvm.x86.avx2.permps", kind, vector, order)
