"""A vector type for Numba. It may be any width: LLVM lays it over the target's registers."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import models, register_model

from gmat.cpu.kernels.machine import I32, I64, call_llvm, primitive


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


def vector_at(builder: Any, kind: Any, p: Any, index: Any) -> Any:
    return builder.bitcast(builder.gep(p, [index]), kind.as_pointer())


def emit_load_first(builder: Any, kind: Any, at: Any, count: Any) -> Any:
    mask = first_lanes(builder, count, kind.count)
    name = f"llvm.masked.load.{suffix(kind)}.p0"
    return call_llvm(builder, name, kind, at, I32(1), mask, kind(None))


@primitive(lambda p, index, width: sized(p.dtype, width))
def load(builder: Any, kind: Any, p: Any, index: Any, _: Any) -> Any:
    return builder.load(vector_at(builder, kind, p, index), align=1)


@primitive(lambda p, index, count, width: sized(p.dtype, width))
def load_first(builder: Any, kind: Any, p: Any, index: Any, count: Any, _: Any) -> Any:
    """Load ``count`` lanes at most, and zero the others without touching their memory."""
    return emit_load_first(builder, kind, vector_at(builder, kind, p, index), count)


@primitive(lambda p, index, vector: types.void)
def store(builder: Any, _: Any, p: Any, index: Any, vector: Any) -> None:
    builder.store(vector, vector_at(builder, vector.type, p, index), align=1)


@primitive(lambda p, index, count, vector: types.void)
def store_first(builder: Any, _: Any, p: Any, index: Any, count: Any, vector: Any) -> None:
    kind = vector.type
    at, mask = vector_at(builder, kind, p, index), first_lanes(builder, count, kind.count)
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


@primitive(lambda columns: types.int64)
def padded(builder: Any, _: Any, columns: Any) -> Any:
    """The distance between rows of so many columns, in a thread's scratch memory."""
    return builder.and_(builder.add(columns, I64(15)), I64(-16))


@primitive(lambda start, width: sized(types.int32, width))
def count_from(builder: Any, kind: Any, start: Any, _: Any) -> Any:
    return builder.add(
        spread(builder, builder.trunc(start, I32), kind.count), lane_numbers(kind.count)
    )
