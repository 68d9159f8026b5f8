"""The ops that layers, losses and optimizers are written in. Each records one instruction."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gmat.formula.traced import trace
from gmat.graph.instructions import HostCall, Kind, Map, Matrix, Operand, Output, Product
from gmat.graph.tensor import Graph, Shape, Tensor

_IDENTITY = trace(lambda x: x, 1)


@dataclass(frozen=True)
class Generated:
    """An argument of ``apply`` whose numbers are made or fetched as the formula needs them."""

    operand: Operand
    shape: Shape


def column_index(columns: int) -> Generated:
    return Generated(Operand(Kind.COLUMN_INDEX), (columns,))


def uniform(key: Tensor, salt: int, shape: Shape) -> Generated:
    """Numbers in [0, 1), a function of ``key`` (see ``noise_keys``), ``salt`` and their place."""
    return Generated(Operand(Kind.NOISE, key, numbers=(salt, math.prod(shape[1:]))), shape)


def gathered(source: Tensor, index: Tensor) -> Generated:
    """Rows of a 2-D ``source``, by an int32 ``index`` in its range. A negative one gives zeros."""
    return Generated(Operand(Kind.GATHERED, source, index), (*index.shape, source.shape[-1]))


def _operand(argument: Tensor | Generated, shape: Shape) -> Operand:
    if isinstance(argument, Generated):
        assert argument.shape in (shape, shape[-1:]), (argument.shape, shape)
        return argument.operand
    kinds = {
        (): Kind.SCALAR,
        (*shape[:-1], 1): Kind.ROW,
        shape[-1:]: Kind.COLUMN,
        shape: Kind.ELEMENT,
    }
    return Operand(kinds[argument.shape], argument)


def apply_many(
    function: Callable[..., Any],
    *arguments: Tensor | Generated,
    dtype: Any = None,
    out: Sequence[Tensor | None] = (),
) -> list[Tensor]:
    """Apply a function of numbers at every place, and return a tensor for each of its results.

    An argument has the full shape, or is a scalar, or has one number for each place along the
    last axis, or has 1 as its last axis. Where the function uses ``row_sum`` or ``row_max``, a
    result that is the same all along the last axis has 1 there. The arithmetic is in ``dtype``, by
    default that of the first argument. Result i goes to ``out[i]``, if there is one.
    """
    formula = trace(function, len(arguments))
    shape = np.broadcast_shapes(*(argument.shape for argument in arguments))
    operands = tuple(_operand(argument, shape) for argument in arguments)
    first = next(tensor for operand in operands for tensor in operand.tensors)
    dtype = np.dtype(dtype or first.dtype)
    varying = [i for i, o in enumerate(operands) if o.kind not in (Kind.ROW, Kind.SCALAR)]
    outputs = []
    for i, step in enumerate(formula.outputs):
        per_row = formula.reductions and not formula.varies_along_row(step, varying)
        result_shape = (*shape[:-1], 1) if per_row else shape
        tensor = (out[i] if i < len(out) else None) or first.graph.scratch(result_shape, dtype)
        outputs.append(Output(Kind.ROW if per_row else Kind.ELEMENT, tensor.reshape(result_shape)))
    grid = math.prod(shape[:-1]), math.prod(shape[-1:])
    first.graph.instructions.append(Map(formula, operands, tuple(outputs), *grid, dtype))
    return [output.tensor for output in outputs]


def apply(
    function: Callable[..., Any],
    *arguments: Tensor | Generated,
    dtype: Any = None,
    out: Tensor | None = None,
) -> Tensor:
    """``apply_many`` for a function with one result."""
    (result,) = apply_many(function, *arguments, dtype=dtype, out=[out])
    return result


def assign(target: Tensor, value: Tensor) -> None:
    apply(_IDENTITY, value, out=target)


def cast(x: Tensor, dtype: Any) -> Tensor:
    if x.dtype == dtype:
        return x
    wide = np.float64 if x.dtype == np.float64 else dtype  # so that it fuses with what made x
    return apply(_IDENTITY, x, dtype=wide, out=x.graph.scratch(x.shape, dtype))


def mark_batch(x: Tensor) -> None:
    """Say that the first axis of ``x`` counts samples, so that they may be worked a few at a time.

    Whatever gathers from such a tensor, or from one made of it, must keep to each sample's own.
    """
    x.buffer.samples = x.shape[0]


def take(source: Tensor, index: Tensor, dtype: Any) -> Tensor:
    """The batch ``source[index]``, as ``dtype``."""
    mark_batch(index)
    rows = source.reshape((source.shape[0], math.prod(source.shape[1:])))
    taken = apply(_IDENTITY, gathered(rows, index), dtype=dtype)
    return taken.reshape((*index.shape, *source.shape[1:]))


def matrix(x: Tensor | Matrix) -> Matrix:
    """A tensor as a matrix: its last axis makes the columns and all the others the rows."""
    return x if isinstance(x, Matrix) else Matrix(x, math.prod(x.shape[:-1]), x.shape[-1])


def transposed(x: Tensor | Matrix) -> Matrix:
    view = matrix(x)
    return replace(view, transposed=not view.transposed)


def matmul(a: Tensor | Matrix, b: Tensor | Matrix) -> Tensor:
    left, right = matrix(a), matrix(b)
    assert left.shape[1] == right.shape[0], (left.shape, right.shape)
    assert right.tensor is not None and not (right.transposed and right.starts)
    graph, dtype = right.tensor.graph, right.tensor.dtype
    assert left.tensor is None or left.tensor.dtype == dtype
    grid = left.shape[0], right.shape[1]
    output = Output(Kind.ELEMENT, graph.scratch(grid, dtype))
    finish = Map(_IDENTITY, (Operand(Kind.PRODUCT),), (output,), *grid, dtype)
    may_round = graph.allows_bf16 and left.tensor is not None  # plain sums stay exact
    graph.instructions.append(Product(left, right, finish, may_round))
    return output.tensor


def column_sums(x: Tensor | Matrix) -> Tensor:
    """The sum over every axis but the last."""
    rows, columns = matrix(x).shape
    return matmul(Matrix(None, 1, rows), x).reshape((columns,))


def host_call(
    graph: Graph,
    function: Callable[[list[Any], list[Any]], None],
    reads: Sequence[Tensor],
    writes: Sequence[Tensor],
) -> None:
    """Run Python between the kernels: see ``HostCall``."""
    graph.instructions.append(HostCall(function, list(reads), list(writes)))
