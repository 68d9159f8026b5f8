"""Strands: instructions that a thread runs one after another on a few samples of its own.

Layer by layer, a batch's activations go through main memory, and from core to core at every
layer. A strand keeps them in one core's cache, needs no barrier, and reuses the same memory for
those that nothing outside it reads. A sum over samples, such as a weight gradient, is added up by
each thread for itself, and a later instruction adds the threads' sums.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from gmat.cpu.partition import SMALLEST_SHARE, Block, cost, whole_block
from gmat.formula.traced import trace
from gmat.graph import rewrite
from gmat.graph.instructions import (
    HostCall,
    Instruction,
    Kind,
    Map,
    Matrix,
    Operand,
    Output,
    Product,
)
from gmat.graph.tensor import Buffer, Tensor

_PIECE_BYTES = 512 << 10  # of activations at a time: half of a level-2 cache
# Each piece reads all the weights of a product, so heavy ones are better shared out by columns.
_HEAVIEST_WEIGHTS = 96 << 10
_HEAVIEST_FILTERS = 512 << 10
_FEWEST_PIXELS = 48  # rows of a product, for each sample, that make it count as a convolution

_FIRST = trace(lambda product: product, 1)
_MORE = trace(lambda product, so_far: product + so_far, 2)


@dataclass(frozen=True, eq=False)
class PartialSum:
    """A product whose depth is the batch. Thread i adds its samples' share up in ``sums[i]``."""

    product: Product
    sums: Tensor

    @property
    def reads(self) -> list[Tensor]:
        return self.product.left.tensors + self.product.right.tensors

    @property
    def writes(self) -> list[Tensor]:
        return [self.sums]


Member = Map | Product | PartialSum


@dataclass
class Level:
    """One phase: a strand, and other instructions that do not depend on it."""

    strand: list[Member] = field(default_factory=list)
    others: list[Map | Product] = field(default_factory=list)


class Strands:
    def __init__(self, program: Sequence[Instruction], threads: int) -> None:
        self._program = program
        self._batches = {t.buffer for i in program for t in i.reads if t.buffer.samples}
        self._samples = max((buffer.samples for buffer in self._batches), default=0)
        self._by_sample: set[Instruction] = set()
        self._over_samples: set[Instruction] = set()
        made_in_strands: set[Buffer] = set()
        for instruction in program:
            if isinstance(instruction, HostCall):
                continue
            if self._keeps_samples_apart(instruction):
                self._batches.update(tensor.buffer for tensor in instruction.writes)
                if isinstance(instruction, Map) or self._is_light(instruction, instruction.right):
                    self._by_sample.add(instruction)
                    made_in_strands.update(tensor.buffer for tensor in instruction.writes)
            elif isinstance(instruction, Product) and self._sums_samples(instruction):
                if any(tensor.buffer in made_in_strands for tensor in instruction.reads):
                    self._over_samples.add(instruction)
        work = sum(
            cost(i) for i in self._by_sample | self._over_samples if not isinstance(i, HostCall)
        )
        self.parts = max(1, min(threads, int(work / (4 * SMALLEST_SHARE))))
        if self._samples < 3 * self.parts:  # too few to share out evenly
            self._by_sample = self._over_samples = set()

    def _is_batch(self, tensor: Tensor | None) -> bool:
        return (
            tensor is not None
            and tensor.buffer in self._batches
            and tensor.size == tensor.buffer.size
        )

    def _keeps_samples_apart(self, instruction: Map | Product) -> bool:
        grid = instruction.finish if isinstance(instruction, Product) else instruction
        by_row = (Kind.ELEMENT, Kind.ROW, Kind.GATHERED)
        in_rows = [t for o in grid.operands if o.kind in by_row for t in o.tensors]
        if isinstance(instruction, Product):
            if instruction.left.transposed or not self._is_batch(instruction.left.tensor):
                return False
            in_rows += instruction.left.tensors
        batched = [t for t in instruction.reads if t.buffer in self._batches]
        is_one_row = isinstance(instruction, Map) and instruction.is_flat
        return (
            bool(batched)
            and len(batched) == sum(map(self._is_batch, in_rows))
            and (grid.columns if is_one_row else grid.rows) % self._samples == 0
        )

    def _sums_samples(self, product: Product) -> bool:
        left, right = product.left, product.right
        return (
            self._is_batch(right.tensor)
            and not (right.transposed or right.starts)
            and (left.tensor is None or (left.transposed and self._is_batch(left.tensor)))
            and product.depth % self._samples == 0
            and all(
                o.kind in (Kind.PRODUCT, Kind.ELEMENT, Kind.SCALAR) for o in product.finish.operands
            )
            and self._is_light(product, product.finish)
        )

    def _is_light(self, product: Product, weights: Matrix | Map) -> bool:
        batch_rows = product.depth if isinstance(weights, Map) else product.finish.rows
        is_convolution = batch_rows >= _FEWEST_PIXELS * self._samples
        limit = _HEAVIEST_FILTERS if is_convolution else _HEAVIEST_WEIGHTS
        return 4 * weights.rows * weights.columns <= limit

    def levels(self, instructions: Sequence[Map | Product]) -> list[Level]:
        """Order some of the program's instructions in phases."""
        levels: list[Level] = []
        for member, is_strand in self._members(instructions):
            at = len(levels)
            while at and not self._waits(member, is_strand, levels[at - 1]):
                at -= 1
                if is_strand and any(
                    rewrite.conflicts(member, other) for other in levels[at].strand
                ):
                    break
            if at == len(levels):
                levels.append(Level())
            (levels[at].strand if is_strand else levels[at].others).append(member)  # type: ignore[arg-type]
        return levels

    def _waits(self, member: Member, is_strand: bool, level: Level) -> bool:
        if any(rewrite.conflicts(member, other) for other in level.others):
            return True
        shared = [buffer for other in level.strand for buffer in rewrite.conflicts(member, other)]
        return any(not is_strand or buffer not in self._batches for buffer in shared)

    def _members(self, instructions: Sequence[Map | Product]) -> Iterator[tuple[Member, bool]]:
        for instruction in instructions:
            if not (isinstance(instruction, Product) and instruction in self._over_samples):
                yield instruction, instruction in self._by_sample
                continue
            finish, graph = instruction.finish, instruction.writes[0].graph
            size = finish.rows * finish.columns
            sums = graph.stored(graph.backend.zeros(self.parts * size, finish.dtype))
            yield PartialSum(instruction, sums), True
            ones, by_part = Matrix(None, 1, self.parts), Matrix(sums, self.parts, size)
            yield Product(ones, by_part, replace(finish, rows=1, columns=size)), False

    def blocks(self, strand: list[Member]) -> list[list[Block]]:
        """For each thread, the strand on each piece of its samples in turn."""
        if not strand:
            return []
        inside = {m.product if isinstance(m, PartialSum) else m for m in strand}
        read_outside = {t.buffer for i in self._program if i not in inside for t in i.reads}
        read_outside |= {
            t.buffer for m in strand if isinstance(m, PartialSum) for t in m.product.finish.reads
        }
        private = {t.buffer for m in strand for t in m.writes if t.buffer.is_scratch} - read_outside
        touched = {t for m in strand for t in m.reads + m.writes}
        sample_bytes = (
            sum(b.nbytes for b in {t.buffer for t in touched} & self._batches) / self._samples
        )
        products = [
            m.product.finish if isinstance(m, PartialSum) else m.right
            for m in strand
            if not isinstance(m, Map)
        ]
        budget = max(_PIECE_BYTES, sum(8 * weights.rows * weights.columns for weights in products))
        parts = []
        for part in range(self.parts):
            first, end = (self._samples * i // self.parts for i in (part, part + 1))
            pieces = min(end - first, max(1, round((end - first) * sample_bytes / budget)))
            edges = [first + (end - first) * i // pieces for i in range(pieces + 1)]
            blocks = []
            for start, stop in zip(edges, edges[1:], strict=False):
                # Every piece uses the memory of the thread's first.
                shifts = {b: (first - start) * b.size // self._samples for b in private}
                for member in strand:
                    block = self._block(member, range(start, stop), part, is_first=start == first)
                    blocks.append(replace(block, shifts=shifts))
            parts.append(blocks)
        return parts

    def _block(self, member: Member, piece: range, part: int, is_first: bool) -> Block:
        def within(size: int) -> tuple[int, int]:
            return piece.start * size // self._samples, piece.stop * size // self._samples

        if not isinstance(member, PartialSum):
            block = whole_block(member)
            share = block.cost * len(piece) / self._samples
            if isinstance(member, Map) and member.is_flat:
                return replace(block, columns=within(member.columns), cost=share)
            return replace(block, rows=within(block.rows[1]), cost=share)

        finish, (start, stop) = member.product.finish, within(member.product.depth)
        size = finish.rows * finish.columns
        own = member.sums.part(part * size, (size,))
        operands = Operand(Kind.PRODUCT), *([] if is_first else [Operand(Kind.ELEMENT, own)])
        formula, outputs = _FIRST if is_first else _MORE, (Output(Kind.ELEMENT, own),)
        left, right = (
            _rows_of(m, start, stop) for m in (member.product.left, member.product.right)
        )
        return whole_block(
            Product(
                left, right, replace(finish, formula=formula, operands=operands, outputs=outputs)
            )
        )


def _rows_of(matrix: Matrix, start: int, stop: int) -> Matrix:
    if matrix.tensor is None:
        return replace(matrix, columns=stop - start)
    if matrix.starts is not None:
        return replace(matrix, rows=stop - start, starts=matrix.starts.part(start, (stop - start,)))
    rows = matrix.tensor.part(start * matrix.columns, (stop - start, matrix.columns))
    return replace(matrix, rows=stop - start, tensor=rows)
