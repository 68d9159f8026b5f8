"""Work on whole arrays, done at once: each function records a small program and replays it."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gmat.backends import Backend, active
from gmat.errors import InputError
from gmat.formula.functions import row_sum
from gmat.formula.traced import Formula, trace
from gmat.graph import ops
from gmat.graph.cache import ProgramCache
from gmat.graph.tensor import Array, Graph

# What kernels can read as it is. Other numbers are converted first.
KERNEL_DTYPES = frozenset(map(np.dtype, ["f4", "f8", "u1", "u2", "u4", "i1", "i2", "i4", "i8"]))

_SINGLE = np.dtype(np.float32)

_programs = functools.cache(ProgramCache)


def asarray(values: Any, dtype: Any = None) -> Array:
    """``values`` as a contiguous array of the backend's, copied only if it must be."""
    return active().asarray(values, dtype)


def to_numpy(array: Array) -> NDArray[Any]:
    """An array of the backend's as a NumPy array, copied only if it must be."""
    return active().to_numpy(array)


def _real_arrays(caller: str, *values: Any) -> tuple[list[Array], np.dtype[Any]]:
    """The values as arrays, wherever they lie, and the float type to work on them in."""
    backend = active()
    try:
        arrays = [v if backend.is_device_array(v) else np.asarray(v) for v in values]
    except ValueError as error:
        raise InputError(f"{caller} needs arrays of numbers: {error}") from None
    for array in arrays:
        if array.dtype.kind not in "biuf":
            raise InputError(f"{caller} needs real numbers but got {array.dtype}")
    # As in NumPy, a Python number takes the type of the arrays beside it.
    typed = [a.dtype for a, v in zip(arrays, values, strict=True) if type(v) not in (int, float)]
    return arrays, _float_type(*typed)


@functools.cache
def _float_type(*dtypes: np.dtype[Any]) -> np.dtype[Any]:
    is_single = dtypes and np.result_type(np.float32, *dtypes) == np.float32
    return np.dtype(np.float32 if is_single else np.float64)


def dot(a: Any, b: Any) -> Array:
    """The product of two matrices or vectors, on all threads, as an array of the backend's.

    The result is float32 if that holds both factors, else float64. A zero may be skipped, so it
    need not turn an infinity or a NaN in the other factor into a NaN.
    """
    backend = active()
    # A small product takes less time than the general checks.
    are_numpy = backend.xp is np and type(a) is type(b) is np.ndarray
    is_ready = are_numpy and a.dtype is b.dtype is _SINGLE
    dtype: np.dtype[Any] = _SINGLE
    if not is_ready:
        (a, b), dtype = _real_arrays("gmat.dot", a, b)
    if not (1 <= a.ndim <= 2 and 1 <= b.ndim <= 2 and a.shape[-1] == b.shape[0]):
        raise InputError(f"gmat.dot needs shapes (m, k) and (k, n) but got {a.shape} and {b.shape}")
    by_library = a.ndim + b.ndim < 4 or not backend.beats_matmul(len(a), len(b), b.shape[1], dtype)
    if by_library and is_ready:
        return a @ b
    # A transposed view is read in place.
    flips = [m.flags.f_contiguous and not m.flags.c_contiguous for m in (a, b)]
    stored = [backend.asarray(m.T if f else m, dtype) for m, f in zip((a, b), flips, strict=True)]
    if by_library:
        return backend.xp.matmul(*(m.T if f else m for m, f in zip(stored, flips, strict=True)))

    def record(graph: Graph) -> None:
        factors = [graph.argument(m.shape, dtype) for m in stored]
        product = ops.matmul(
            *(ops.transposed(m) if f else m for m, f in zip(factors, flips, strict=True))
        )
        ops.assign(graph.argument(product.shape, dtype), product)

    result = backend.empty(len(a) * b.shape[1], dtype).reshape(len(a), b.shape[1])
    _programs(backend).get(("dot", a.shape, b.shape, dtype, *flips), record).run(1, *stored, result)
    return result


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Turn a function of numbers into one fused, threaded kernel over arrays.

    The arrays broadcast as NumPy's do, and the result is an array of the backend's. The function
    is traced at its first call, so the numbers that it refers to are fixed then.
    """
    formulas = functools.cache(lambda inputs: trace(function, inputs))

    @functools.wraps(function)
    def fused(*values: Any) -> Any:
        formula: Formula = formulas(len(values))
        arrays, dtype = _real_arrays("a kernel", *values)
        backend = active()
        try:
            shape = np.broadcast_shapes(*(array.shape for array in arrays))
        except ValueError as error:
            raise InputError(f"a kernel's arrays must broadcast together: {error}") from None
        arrays = [
            a if a.shape in ((), shape) else backend.asarray(backend.xp.broadcast_to(a, shape))
            for a in (backend.asarray(array, dtype) for array in arrays)
        ]
        size = math.prod(shape)
        flat = tuple((size,) if array.shape else () for array in arrays)

        def record(graph: Graph) -> None:
            inputs = [graph.argument(s, dtype) for s in flat]
            outputs = [graph.argument((size,), dtype) for _ in formula.outputs]
            ops.apply_many(formula, *inputs, out=outputs)

        results = [backend.empty(size, dtype).reshape(shape) for _ in formula.outputs]
        _programs(backend).get((formula, flat, dtype), record).run(1, *arrays, *results)
        return results[0] if len(results) == 1 else tuple(results)

    return fused


def finite_rows(backend: Backend, rows: Array, dtype: Any) -> NDArray[np.bool_]:
    """For each row of a 2-D array of the backend's, whether it is all finite as ``dtype``."""

    def record(graph: Graph) -> None:
        x = graph.argument(rows.shape, rows.dtype)
        ops.apply(lambda x: row_sum(x * 0), x, dtype=dtype, out=graph.table((len(rows),), dtype))

    zero_or_nan = np.empty(len(rows), dtype)
    program = _programs(backend).get(("finite", rows.shape, rows.dtype, dtype), record)
    program.run(1, rows, zero_or_nan)
    return np.isfinite(zero_or_nan)
