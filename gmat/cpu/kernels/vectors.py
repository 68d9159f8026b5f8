"""A vector type for Numba. It may be any width: LLVM lays it over the target's registers."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import models, register_model

from gmat.cpu.kernels.machine import I32, I64, call_llvm, primitive
from gmat.cpu.layout import LANES


class Vector(types.Type):
    def __init__(self, dtype: Any, width: int) -> None:
        self.dtype, self.width = dtype, width
        super().__init__(f"Vector({dtype}, {width})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        element = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(element, vector.width))


def sized(dtype: Any, width: Any) -> Vector | None:
    """The vector type for a width that is known when compiling."""
    return Vector(dtype, width.literal_value) if isinstance(width, types.IntegerLiteral) else None


def suffix(kind: Any) -> str:
    return f"v{kind.count}{kind.element.intrinsic_name}"


def spread(builder: Any, value: Any, width: int) -> Any:
    single = builder.insert_element(ir.VectorType(value.type, width)(ir.Undefined), value, I32(0))
    return shuffle(builder, single, single, [0] * width)


def shuffle(builder: Any, a: Any, b: Any, order: list[int]) -> Any:
    return builder.shuffle_vector(a, b, ir.VectorType(I32, len(order))(order))


def lane_numbers(width: int) -> Any:
    return ir.VectorType(I32, width)(list(range(width)))


def first_lanes(builder: Any, count: Any, width: int) -> Any:
    limit = spread(builder, builder.trunc(count, I32), width)
    return builder.icmp_signed("<", lane_numbers(width), limit)


def _at(builder: Any, kind: Any, p: Any, index: Any) -> Any:
    return builder.bitcast(builder.gep(p, [index]), kind.as_pointer())


def _load_first(builder: Any, kind: Any, at: Any, count: Any) -> Any:
    mask = first_lanes(builder, count, kind.count)
    name = f"llvm.masked.load.{suffix(kind)}.p0"
    return call_llvm(builder, name, kind, at, I32(1), mask, kind(None))


@primitive(lambda p, index, width: sized(p.dtype, width))
def load(builder: Any, kind: Any, p: Any, index: Any, _: Any) -> Any:
    return builder.load(_at(builder, kind, p, index), align=1)


@primitive(lambda p, index, count, width: sized(p.dtype, width))
def load_first(builder: Any, kind: Any, p: Any, index: Any, count: Any, _: Any) -> Any:
    """Load ``count`` lanes at most, and zero the others without touching their memory."""
    return _load_first(builder, kind, _at(builder, kind, p, index), count)


@primitive(lambda p, index, vector: types.void)
def store(builder: Any, _: Any, p: Any, index: Any, vector: Any) -> None:
    builder.store(vector, _at(builder, vector.type, p, index), align=1)


@primitive(lambda p, index, count, vector: types.void)
def store_first(builder: Any, _: Any, p: Any, index: Any, count: Any, vector: Any) -> None:
    kind = vector.type
    at, mask = _at(builder, kind, p, index), first_lanes(builder, count, kind.count)
    call_llvm(
        builder, f"llvm.masked.store.{suffix(kind)}.p0", ir.VoidType(), vector, at, I32(1), mask
    )


@primitive(lambda p, index, width: sized(p.dtype, width))
def broadcast(builder: Any, kind: Any, p: Any, index: Any, _: Any) -> Any:
    """``p[index]`` in every lane."""
    return spread(builder, builder.load(builder.gep(p, [index])), kind.count)


@primitive(lambda width: sized(types.float32, width))
def zeros(builder: Any, kind: Any, _: Any) -> Any:
    return kind(None)


@primitive(lambda a, b: a)
def add(builder: Any, _: Any, a: Any, b: Any) -> Any:
    return builder.fadd(a, b)


@primitive(lambda a, b, c: a)
def multiply_add(builder: Any, kind: Any, a: Any, b: Any, c: Any) -> Any:
    return call_llvm(builder, f"llvm.fmuladd.{suffix(kind)}", kind, a, b, c)


@primitive(lambda start, width: sized(types.int32, width))
def count_from(builder: Any, kind: Any, start: Any, _: Any) -> Any:
    return builder.add(
        spread(builder, builder.trunc(start, I32), kind.count), lane_numbers(kind.count)
    )


@primitive(lambda a, b: a)
def either(builder: Any, kind: Any, a: Any, b: Any) -> Any:
    """A vector that is zero only where both are."""
    bits = ir.VectorType(I32, kind.count)
    return builder.bitcast(builder.or_(builder.bitcast(a, bits), builder.bitcast(b, bits)), kind)


@primitive(lambda p, index, vector, test: types.int64)
def store_where_nonzero(builder: Any, _: Any, p: Any, index: Any, vector: Any, test: Any) -> Any:
    """Store, side by side, the lanes where ``test`` is not zero, and return how many there were.

    Up to a whole vector is written.
    """
    kind, bits = vector.type, ir.VectorType(I32, test.type.count)
    # By its bits, less the sign: a NaN counts, and so does what `either` makes of two numbers.
    size = builder.and_(builder.bitcast(test, bits), bits([0x7FFFFFFF] * bits.count))
    mask = builder.icmp_unsigned("!=", size, bits(None))
    name = f"llvm.experimental.vector.compress.{suffix(kind)}"
    packed = call_llvm(builder, name, kind, vector, mask, kind(ir.Undefined))
    builder.store(packed, _at(builder, kind, p, index), align=1)
    return builder.zext(builder.ctpop(builder.bitcast(mask, ir.IntType(kind.count))), I64)


@primitive(lambda target, target_stride, source, sizes: types.void)
def transpose_square(
    builder: Any, _: Any, target: Any, stride: Any, source: Any, sizes: Any
) -> None:
    """Transpose LANES x LANES numbers. ``sizes`` is the source's (stride, rows, columns).

    Rows and columns may be fewer than LANES, and no more of the source is read.
    """
    source_stride, rows, columns = cgutils.unpack_tuple(builder, sizes)
    kind = ir.VectorType(ir.FloatType(), LANES)
    starts = [_at(builder, kind, source, builder.mul(source_stride, I64(r))) for r in range(LANES)]
    half = LANES // 2
    low = [i // 2 + i % 2 * LANES for i in range(LANES)]

    def finish(vectors: list[Any]) -> None:
        for _ in range(LANES.bit_length() - 1):  # interleaving log2(LANES) times transposes
            vectors = [
                shuffle(builder, vectors[i], vectors[i + half], [lane + shift for lane in low])
                for i in range(half)
                for shift in (0, half)
            ]
        for r, vector in enumerate(vectors):
            builder.store(vector, _at(builder, kind, target, builder.mul(stride, I64(r))), align=1)

    is_whole = builder.and_(*(builder.icmp_signed(">=", n, I64(LANES)) for n in (rows, columns)))
    with builder.if_else(is_whole) as (whole, ragged):
        with whole:
            finish([builder.load(at, align=1) for at in starts])
        with ragged:
            counts = [
                builder.select(builder.icmp_signed(">", rows, I64(r)), columns, I64(0))
                for r in range(LANES)
            ]
            finish([_load_first(builder, kind, *pair) for pair in zip(starts, counts, strict=True)])
