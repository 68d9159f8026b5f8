"""Maps and products in plain array code."""

from collections.abc import Callable
from typing import Any

import numpy as np

from gmat.formula.functions import evaluate
from gmat.graph.instructions import Kind, Map, Matrix, Operand, Product
from gmat.graph.tensor import Array, Tensor
from gmat.noise import uniform_at

View = Callable[[Tensor], Array]


def run_map(xp: Any, view: View, instruction: Map, product: Array = None) -> None:
    rows, columns = instruction.rows, instruction.columns
    shapes = {Kind.ELEMENT: (rows, columns), Kind.ROW: (rows, 1), Kind.COLUMN: (1, columns)}

    def load(operand: Operand) -> Array:
        arrays = [view(tensor) for tensor in operand.tensors]
        match operand.kind:
            case Kind.PRODUCT:
                return product
            case Kind.COLUMN_INDEX:
                return xp.arange(columns).reshape(1, columns)
            case Kind.NOISE:
                salt, width = map(int, operand.numbers)
                return uniform_at(xp, arrays[0], salt, width, (rows, columns))
            case Kind.GATHERED:
                source, index = arrays[0].reshape(-1, columns), arrays[1].reshape(rows)
                return xp.where(index.reshape(rows, 1) < 0, 0, source[index])
        return arrays[0].reshape(shapes.get(operand.kind, (1, 1)))

    with np.errstate(over="ignore", invalid="ignore"):
        # Each load is a copy, since an output may be the memory of an operand.
        inputs = [load(operand).astype(instruction.dtype) for operand in instruction.operands]
        results = evaluate(xp, instruction.formula, inputs, instruction.dtype)
        for output, result in zip(instruction.outputs, results, strict=True):
            view(output.tensor).reshape(shapes[output.kind])[...] = result


def run_product(xp: Any, view: View, instruction: Product) -> None:
    def load(matrix: Matrix) -> Array:
        if matrix.tensor is None:
            return xp.ones(matrix.shape, instruction.finish.dtype)
        if matrix.starts is None:
            values = view(matrix.tensor).reshape(matrix.rows, matrix.columns)
        else:
            column = xp.arange(matrix.columns)
            within_row = column // matrix.run * matrix.run_stride + column % matrix.run
            starts = view(matrix.starts).reshape(matrix.rows, 1)
            values = view(matrix.tensor).reshape(-1)[starts + within_row]
        return values.T if matrix.transposed else values

    with np.errstate(over="ignore", invalid="ignore"):
        product = xp.matmul(load(instruction.left), load(instruction.right))
    run_map(xp, view, instruction.finish, product)
