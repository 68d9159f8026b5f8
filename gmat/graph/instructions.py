"""The seam: every program is made of these three instructions, and a backend runs them."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property
from typing import Any

import numpy as np

from gmat.formula.traced import Formula
from gmat.graph.tensor import Tensor


class Kind(StrEnum):
    """What an operand of a map holds at (row, column)."""

    ELEMENT = "element"  # tensor[row, column]
    ROW = "row"  # tensor[row]
    COLUMN = "column"  # tensor[column]
    SCALAR = "scalar"  # tensor[0]
    GATHERED = "gathered"  # tensor[index[row], column], or 0 where the index is negative
    NOISE = "noise"  # see gmat.noise: the tensor is the key; numbers are (salt, width)
    COLUMN_INDEX = "column_index"
    PRODUCT = "product"  # the matrix product that this map finishes
    CONSTANT = "constant"  # numbers[0]


@dataclass(frozen=True)
class Operand:
    kind: Kind
    tensor: Tensor | None = None
    index: Tensor | None = None
    numbers: tuple[float, ...] = ()

    @property
    def tensors(self) -> list[Tensor]:
        return [t for t in (self.tensor, self.index) if t is not None]


@dataclass(frozen=True)
class Output:
    kind: Kind  # ELEMENT or ROW
    tensor: Tensor


@dataclass(frozen=True, eq=False)
class Map:
    """Evaluate a formula, in ``dtype``, at every place of a (rows, columns) grid.

    An output may be the memory of an ELEMENT operand: each place is read before it is written.
    """

    formula: Formula
    operands: tuple[Operand, ...]
    outputs: tuple[Output, ...]
    rows: int
    columns: int
    dtype: np.dtype[Any]

    @cached_property
    def reads(self) -> list[Tensor]:
        return [tensor for operand in self.operands for tensor in operand.tensors]

    @cached_property
    def writes(self) -> list[Tensor]:
        return [output.tensor for output in self.outputs]

    @property
    def is_flat(self) -> bool:
        """Whether any grid of the same size would give the same result."""
        flat = (Kind.ELEMENT, Kind.SCALAR, Kind.NOISE)
        return not self.formula.reductions and all(o.kind in flat for o in self.operands)


@dataclass(frozen=True)
class Matrix:
    """A factor of a product: a (rows, columns) view of a tensor, or all ones without one.

    With ``starts``, row i begins at ``starts[i]`` and goes on in stretches of ``run`` numbers,
    ``run_stride`` apart. That is how a convolution sees its patches without copying them out.
    ``rows`` and ``columns`` describe the view before it is ``transposed``.
    """

    tensor: Tensor | None
    rows: int
    columns: int
    transposed: bool = False
    starts: Tensor | None = None
    run: int = 0
    run_stride: int = 0
    alignment: int = 0  # divides every start, the run and its stride

    @property
    def shape(self) -> tuple[int, int]:
        return (self.columns, self.rows) if self.transposed else (self.rows, self.columns)

    @property
    def tensors(self) -> list[Tensor]:
        return [t for t in (self.tensor, self.starts) if t is not None]


@dataclass(frozen=True, eq=False)
class Product:
    """Multiply two matrices, and hand the result to ``finish`` as its PRODUCT operand.

    With ``may_round``, a backend may round both factors to bfloat16. The sums stay as they are.
    """

    left: Matrix
    right: Matrix
    finish: Map
    may_round: bool = False

    @property
    def depth(self) -> int:
        return self.left.shape[1]

    @cached_property
    def reads(self) -> list[Tensor]:
        return self.left.tensors + self.right.tensors + self.finish.reads

    @property
    def writes(self) -> list[Tensor]:
        return self.finish.writes


@dataclass(frozen=True, eq=False)
class HostCall:
    """Call ``function(reads, writes)`` with NumPy arrays, which are valid only during the call.

    Host calls are never dropped and keep their order, so a collective may be one.
    """

    function: Callable[[list[Any], list[Any]], None]
    reads: list[Tensor]
    writes: list[Tensor]


Instruction = Map | Product | HostCall


def grid_of(instruction: Map | Product) -> Map:
    """The map that writes an instruction's results."""
    return instruction.finish if isinstance(instruction, Product) else instruction
