"""Cutting a product along its depth: each part stores its sums, and a map finishes their total."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from gmat.formula.traced import trace
from gmat.graph.instructions import Kind, Map, Matrix, Operand, Output
from gmat.graph.tensor import Tensor

MOST_ADDENDS = 4

_FIRST = trace(lambda product: product, 1)
_MORE = trace(lambda product, so_far: product + so_far, 2)


def rows_of(matrix: Matrix, start: int, stop: int) -> Matrix:
    """Some of the depth of a factor whose stored rows are the depth."""
    if matrix.tensor is None:
        return replace(matrix, columns=stop - start)
    if matrix.starts is not None:
        return replace(matrix, rows=stop - start, starts=matrix.starts.part(start, (stop - start,)))
    rows = matrix.tensor.part(start * matrix.columns, (stop - start, matrix.columns))
    return replace(matrix, rows=stop - start, tensor=rows)


def storing(finish: Map, sums: Tensor, is_first: bool = True) -> Map:
    """In place of ``finish``, a map that stores the product in ``sums``, or adds it to them."""
    return replace(
        finish,
        formula=_FIRST if is_first else _MORE,
        operands=(Operand(Kind.PRODUCT), *([] if is_first else [Operand(Kind.ELEMENT, sums)])),
        outputs=(Output(Kind.ELEMENT, sums),),
    )


def adding(sums: Sequence[Tensor], finish: Map) -> Map:
    """``finish`` on the total of at most ``MOST_ADDENDS`` sums."""
    others = [operand for operand in finish.operands if operand.kind != Kind.PRODUCT]

    def on_total(*inputs: Any) -> Any:
        total, rest = sum(inputs[1 : len(sums)], inputs[0]), iter(inputs[len(sums) :])
        return finish.formula(
            *(total if o.kind == Kind.PRODUCT else next(rest) for o in finish.operands)
        )

    operands = *(Operand(Kind.ELEMENT, addend) for addend in sums), *others
    return replace(finish, formula=trace(on_total, len(operands)), operands=operands)
