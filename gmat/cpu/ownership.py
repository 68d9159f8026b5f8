"""Heavy weights that a program updates stay with the threads: each owns some of their rows.

A weight that one core reads and another updates crosses between their caches twice a step, which
for a small batch costs more than the arithmetic. The owner of a row does its update, and the
column of ``dx`` that needs it. In the forward product, each thread multiplies by its own rows,
and a map adds the results up.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from gmat.cpu.partial_sums import MOST_ADDENDS, adding, rows_of, storing
from gmat.cpu.partition import Block, block_of, cuts, whole_block
from gmat.cpu.strands import HEAVIEST_WEIGHTS
from gmat.graph.instructions import Instruction, Map, Matrix, Product
from gmat.graph.tensor import Tensor

_LARGEST_BATCH = 256


class Ownership:
    def __init__(self, program: Sequence[Instruction], threads: int) -> None:
        self._threads = threads
        self._rows: dict[Tensor | None, list[tuple[int, int]]] = {}  # of each thread
        self._owners: dict[Map | Product, int] = {}
        self._written = {t for i in program for t in i.writes if t.buffer.array is not None}
        rights = [i.right for i in program if isinstance(i, Product)]
        self._hidden = {right.tensor for right in rights if right.transposed}
        self.program = [part for instruction in program for part in self._split(instruction)]

    def _is_worth_splitting(self, product: Product) -> bool:
        left, right, threads = product.left, product.right, self._threads
        return (
            right.tensor in self._written
            and product.finish.dtype == np.float32
            and not (left.transposed or left.starts or right.transposed)
            and 4 * right.rows * right.columns > 2 * threads * HEAVIEST_WEIGHTS
            and left.rows <= min(_LARGEST_BATCH, right.rows // threads)
            and right.rows >= 64 * threads
            # An image's zeros lie at its edges: only its halves are alike in the work they need.
            and 2 <= threads <= (MOST_ADDENDS if right.tensor in self._hidden else 2)
        )

    def _split(self, product: Instruction) -> Iterator[Instruction]:
        if not (isinstance(product, Product) and self._is_worth_splitting(product)):
            yield product
            return
        left, finish, graph = product.left, product.finish, product.writes[0].graph
        shares = self._rows[product.right.tensor] = cuts(product.depth, 16, self._threads)
        sums = [graph.scratch((finish.rows, finish.columns), finish.dtype) for _ in shares]
        for thread, (first, end) in enumerate(shares):
            starts = graph.constant(first + np.arange(left.rows) * left.columns, np.int32)
            columns = Matrix(left.tensor, left.rows, end - first, False, starts, end - first)
            right = rows_of(product.right, first, end)
            part = replace(product, left=columns, right=right, finish=storing(finish, sums[thread]))
            self._owners[part] = thread
            yield part
        yield adding(sums, finish)

    def blocks(self, instruction: Map | Product) -> dict[int, Block]:
        """The block of each thread that must have one; none, if any thread will do."""
        whole = whole_block(instruction)
        if instruction in self._owners:
            return {self._owners[instruction]: whole}
        if isinstance(instruction, Map):
            return {}
        right = instruction.right
        if right.transposed and (by_column := self._rows.get(right.tensor)):
            return {i: block_of(instruction, whole.rows, own) for i, own in enumerate(by_column)}
        by_row = next((self._rows[t] for t in instruction.writes if t in self._rows), [])
        return {i: block_of(instruction, own, whole.columns) for i, own in enumerate(by_row)}
