"""Strands: instructions that a thread runs one after another on a few samples of its own.

Layer by layer, a batch's activations go through main memory, and from core to core at every
layer. A strand keeps them in one core's cache and needs no barrier. A sum over samples, such as a
weight gradient, is added up by each thread for itself, and a later instruction adds those sums.
This module finds the strands; ``pieces`` cuts them up.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from gmat.cpu.partial_sums import MOST_ADDENDS, adding
from gmat.cpu.partition import SMALLEST_SHARE, whole_block
from gmat.graph.instructions import (
    HostCall,
    Instruction,
    Kind,
    Map,
    Matrix,
    Product,
    grid_of,
)
from gmat.graph.rewrite import conflicts, phases
from gmat.graph.tensor import Buffer, Tensor

# Each piece reads all the weights of a product, so heavy ones are better shared out by columns.
HEAVIEST_WEIGHTS = 96 << 10
_HEAVIEST_FILTERS = 512 << 10
_FEWEST_PIXELS = 48  # rows of a product, for each sample, that make it count as a convolution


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
    """One phase: a strand, and other instructions that have nothing to do with it."""

    strand: list[Member] = field(default_factory=list)
    others: list[Map | Product] = field(default_factory=list)


class Strands:
    """Which of a program's buffers hold the batch, and which instructions can join a strand."""

    def __init__(self, program: Sequence[Instruction], threads: int) -> None:
        self.program = program
        self.batches = {t.buffer for i in program for t in i.reads if t.buffer.samples}
        self.samples = max((buffer.samples for buffer in self.batches), default=0)
        self._by_sample: set[Map | Product] = set()
        self._over_samples: set[Product] = set()
        made_in_strands: set[Buffer] = set()
        for i in program:
            if isinstance(i, HostCall):
                continue
            if self._keeps_samples_apart(i):
                self.batches.update(tensor.buffer for tensor in i.writes)
                if isinstance(i, Map) or self._is_light(i.right, i.finish.rows):
                    self._by_sample.add(i)
                    made_in_strands.update(tensor.buffer for tensor in i.writes)
            elif isinstance(i, Product) and made_in_strands & {t.buffer for t in i.reads}:
                self._over_samples.update([i] if self._sums_samples(i) else [])
        work = sum(whole_block(i).cost for i in self._by_sample | self._over_samples)
        self.parts = max(1, min(threads, int(work / (4 * SMALLEST_SHARE))))
        if self.samples < 3 * self.parts:  # too few to share out evenly
            self._by_sample.clear()
            self._over_samples.clear()

    def _is_batch(self, tensor: Tensor | None) -> bool:
        return (
            tensor is not None
            and tensor.buffer in self.batches
            and tensor.size == tensor.buffer.size
        )

    def _keeps_samples_apart(self, instruction: Map | Product) -> bool:
        grid, by_row = grid_of(instruction), (Kind.ELEMENT, Kind.ROW, Kind.GATHERED)
        in_rows = [t for o in grid.operands if o.kind in by_row for t in o.tensors]
        if isinstance(instruction, Product):
            if instruction.left.transposed or not self._is_batch(instruction.left.tensor):
                return False
            in_rows += instruction.left.tensors
        batched = [t for t in instruction.reads if t.buffer in self.batches]
        is_one_row = isinstance(instruction, Map) and instruction.is_flat
        return (
            bool(batched)
            and len(batched) == sum(map(self._is_batch, in_rows))
            and (grid.columns if is_one_row else grid.rows) % self.samples == 0
        )

    def _sums_samples(self, product: Product) -> bool:
        left, right, flat = product.left, product.right, (Kind.PRODUCT, Kind.ELEMENT, Kind.SCALAR)
        return (
            self._is_batch(right.tensor)
            and not (right.transposed or right.starts)
            and (left.tensor is None or (left.transposed and self._is_batch(left.tensor)))
            and product.depth % self.samples == 0
            and all(operand.kind in flat for operand in product.finish.operands)
            and self._is_light(product.finish, product.depth)
        )

    def _is_light(self, weights: Matrix | Map, batch_rows: int) -> bool:
        is_convolution = batch_rows >= _FEWEST_PIXELS * self.samples
        limit = _HEAVIEST_FILTERS if is_convolution else HEAVIEST_WEIGHTS
        return 4 * weights.rows * weights.columns <= limit

    def levels(self, instructions: Sequence[Map | Product]) -> list[Level]:
        """Order some of the program's instructions in phases, each as early as it can be."""
        # What is made of the weights alone comes first, or a strand would stop to wait for it.
        ahead = list(self._independent_of_batch(instructions)) if self._by_sample else []
        levels = [Level(others=phase) for phase in phases(ahead)]
        start = len(levels)
        for member in self._members([i for i in instructions if i not in ahead]):
            joins_strand = isinstance(member, PartialSum) or member in self._by_sample
            at = len(levels)
            while at > start and not any(
                conflicts(member, other) for other in levels[at - 1].others
            ):
                shared = {b for other in levels[at - 1].strand for b in conflicts(member, other)}
                if not shared or (joins_strand and shared <= self.batches):
                    at -= 1
                if shared:
                    break
            if at == len(levels):
                levels.append(Level())
            if isinstance(member, PartialSum) or joins_strand:
                levels[at].strand.append(member)
            else:
                levels[at].others.append(member)
        return levels

    def _independent_of_batch(
        self, instructions: Sequence[Map | Product]
    ) -> Iterator[Map | Product]:
        made_later = set(self.batches)
        for i in instructions:
            is_lasting = not all(t.buffer.is_scratch for t in i.writes)
            if is_lasting or any(t.buffer in made_later for t in i.reads):
                made_later.update(t.buffer for t in i.writes)
            else:
                yield i

    def _members(self, instructions: Sequence[Map | Product]) -> Iterator[Member]:
        for instruction in instructions:
            if isinstance(instruction, Map) or instruction not in self._over_samples:
                yield instruction
                continue
            finish, graph = instruction.finish, instruction.writes[0].graph
            size = finish.rows * finish.columns
            sums = graph.stored(graph.backend.zeros(self.parts * size, finish.dtype))
            yield PartialSum(instruction, sums)
            finish = replace(finish, rows=1, columns=size)
            if self.parts > MOST_ADDENDS:
                yield Product(Matrix(None, 1, self.parts), Matrix(sums, self.parts, size), finish)
            else:
                yield adding([sums.part(i * size, (size,)) for i in range(self.parts)], finish)
