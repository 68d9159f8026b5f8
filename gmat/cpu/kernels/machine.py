"""Pointers, atomics and processor controls for Numba."""

from collections.abc import Callable
from typing import Any

import numba
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from gmat.cpu.target import IS_X86, has

I32, I64 = ir.IntType(32), ir.IntType(64)

Pointer = Any
_OPTIONS: dict[str, Any] = {
    "error_model": "numpy",
    "boundscheck": False,
    "no_cpython_wrapper": True,
    "no_cfunc_wrapper": True,
}


def helper(function: Callable[..., Any]) -> Any:
    """A function that kernels call. Pass it ``int64(n)``: each bare constant compiles it anew."""
    return numba.njit(**_OPTIONS)(function)


def inlined(function: Callable[..., Any]) -> Any:
    """A helper that is called from one place. Else each level of calls compiles it once more."""
    return numba.njit(inline="always", **_OPTIONS)(function)


def primitive(result: Callable[..., Any]) -> Callable[[Callable[..., Any]], Any]:
    """Make ``emit(builder, type, *values)`` callable from Numba; ``result(*types)`` types it."""

    def decorate(emit: Callable[..., Any]) -> Any:
        def typer(_: Any, *given: Any) -> Any:
            returns = result(*given)
            if returns is None:
                return None
            # Literals stay as they are: Numba tells the versions of a primitive apart by them.
            taken = [types.int64 if type(t) is types.Integer else t for t in given]

            def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
                value = emit(builder, context.get_value_type(returns), *values)
                return context.get_dummy_value() if returns == types.void else value

            return returns(*taken), generate

        # Numba reads the number of arguments off the typing function.
        typers: list[Callable[..., Any]] = [
            lambda c: typer(c),
            lambda c, x: typer(c, x),
            lambda c, x, y: typer(c, x, y),
            lambda c, x, y, z: typer(c, x, y, z),
            lambda c, x, y, z, w: typer(c, x, y, z, w),
        ]
        return intrinsic(prefer_literal=True)(typers[emit.__code__.co_argcount - 2])

    return decorate


def call_llvm(builder: Any, name: str, returns: Any, *arguments: Any) -> Any:
    kind = ir.FunctionType(returns, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments)


@primitive(lambda address, dtype: types.CPointer(dtype.instance_type))
def pointer(builder: Any, kind: Any, address: Any, _: Any) -> Any:
    return builder.inttoptr(address, kind)


@primitive(lambda p: types.int64)
def address_of(builder: Any, kind: Any, p: Any) -> Any:
    return builder.ptrtoint(p, kind)


@primitive(lambda p: types.int64)
def item_size(builder: Any, kind: Any, p: Any) -> Any:
    return builder.ptrtoint(builder.gep(p.type(None), [I64(1)]), kind)


@primitive(lambda p, count: p)
def advance(builder: Any, _: Any, p: Any, count: Any) -> Any:
    return builder.gep(p, [count])


@primitive(lambda address, other: other)
def pointer_like(builder: Any, kind: Any, address: Any, _: Any) -> Any:
    return builder.inttoptr(address, kind)


@primitive(lambda bits: types.int64)
def lowest_bit(builder: Any, _: Any, bits: Any) -> Any:
    return builder.cttz(bits, ir.IntType(1)(1))


@primitive(lambda bits: types.int64)
def without_lowest_bit(builder: Any, _: Any, bits: Any) -> Any:
    if not has("bmi"):
        return builder.and_(bits, builder.sub(bits, I64(1)))
    # In place: on Zen 5 it waits for whatever last wrote its target, which can cost a third.
    return builder.asm(ir.FunctionType(I64, [I64]), "blsr $0, $0", "=r,0,~{flags}", [bits], False)


@primitive(lambda bits: types.int64)
def count_bits(builder: Any, _: Any, bits: Any) -> Any:
    return builder.ctpop(bits)


def _prefetcher(to_write: bool) -> Any:
    def emit(builder: Any, _: Any, p: Any, index: Any) -> None:
        line = builder.bitcast(builder.gep(p, [index]), cgutils.voidptr_t)
        call_llvm(
            builder, "llvm.prefetch.p0", ir.VoidType(), line, I32(int(to_write)), I32(2), I32(1)
        )

    return primitive(lambda p, index: types.void)(emit)


# Each asks for the cache line of p[index]. Any address will do, even one that is not mapped.
prefetch, prefetch_to_write = _prefetcher(False), _prefetcher(True)


@intrinsic
def call_kernel(_: Any, address: Any, a: Any, b: Any, c: Any, d: Any, e: Any, f: Any) -> Any:
    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        kind = ir.FunctionType(ir.VoidType(), [I64] * 6).as_pointer()
        builder.call(builder.inttoptr(values[0], kind), values[1:])
        return context.get_dummy_value()

    return types.void(*[types.int64] * 7), generate


@primitive(lambda p, index: types.int64)
def atomic_load(builder: Any, _: Any, p: Any, index: Any) -> Any:
    return builder.load_atomic(builder.gep(p, [index]), "acquire", 8)


@primitive(lambda p, index, value: types.void)
def atomic_store(builder: Any, _: Any, p: Any, index: Any, value: Any) -> None:
    builder.store_atomic(value, builder.gep(p, [index]), "release", 8)


@primitive(lambda p, index, value: types.int64)
def atomic_add(builder: Any, _: Any, p: Any, index: Any, value: Any) -> Any:
    return builder.atomic_rmw("add", builder.gep(p, [index]), value, "acq_rel")


@primitive(lambda p, index, value: types.int64)
def atomic_max(builder: Any, _: Any, p: Any, index: Any, value: Any) -> Any:
    """Returns what was there before."""
    return builder.atomic_rmw("max", builder.gep(p, [index]), value, "acq_rel")


@primitive(lambda: types.void)
def pause(builder: Any, _: Any) -> None:
    if IS_X86:
        call_llvm(builder, "llvm.x86.sse2.pause", ir.VoidType())


@primitive(lambda keep, add: types.int64)
def change_float_mode(builder: Any, _: Any, keep: Any, add: Any) -> Any:
    """Set x86's float control word to ``old & keep | add`` and return the old one."""
    if not IS_X86:
        return I64(0)
    slot = cgutils.alloca_once(builder, I32)
    raw = builder.bitcast(slot, cgutils.voidptr_t)
    call_llvm(builder, "llvm.x86.sse.stmxcsr", ir.VoidType(), raw)
    old = builder.zext(builder.load(slot), I64)
    builder.store(builder.trunc(builder.or_(builder.and_(old, keep), add), I32), slot)
    call_llvm(builder, "llvm.x86.sse.ldmxcsr", ir.VoidType(), raw)
    return old
