"""Sharing the instructions of a phase out among threads."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise

from gmat.cpu.layout import STRIP, TILE_ROWS
from gmat.graph.instructions import Map, Product, grid_of
from gmat.graph.tensor import Buffer

# Costs are rough counts of cycles. Less than this is not worth handing to another thread.
SMALLEST_SHARE = 2500


@dataclass(frozen=True)
class Block:
    """A part of an instruction's grid. ``shifts`` moves buffers by so many numbers."""

    instruction: Map | Product
    rows: tuple[int, int]
    columns: tuple[int, int]
    cost: float
    shifts: Mapping[Buffer, int] = field(default_factory=dict)


def _cost(instruction: Map | Product, rows: int, columns: int) -> float:
    vectors = -(-columns // 16)
    if isinstance(instruction, Map):
        passes = 1 + len(instruction.formula.reductions)
        return rows * (vectors * (2 + len(instruction.formula.steps) / 3) + 8 * passes)
    left_packing = (0.6 if instruction.left.transposed else 0.4) * rows
    right_packing = 0.25 * columns * (rows >= TILE_ROWS)
    finish = _cost(instruction.finish, rows, columns)
    return instruction.depth * (0.4 * rows * vectors + left_packing + right_packing) + finish


def block_of(instruction: Map | Product, rows: tuple[int, int], columns: tuple[int, int]) -> Block:
    return Block(
        instruction, rows, columns, _cost(instruction, rows[1] - rows[0], columns[1] - columns[0])
    )


def whole_block(instruction: Map | Product) -> Block:
    grid = grid_of(instruction)
    return block_of(instruction, (0, grid.rows), (0, grid.columns))


def cuts(size: int, unit: int, pieces: int) -> list[tuple[int, int]]:
    edges = {min(size, round(size * i / pieces / unit) * unit) for i in range(pieces)} | {size}
    return list(pairwise(sorted(edges)))


def _blocks(instruction: Map | Product, threads: int) -> list[Block]:
    whole = whole_block(instruction)
    pieces = max(1, min(threads, int(whole.cost / SMALLEST_SHARE)))
    row_unit = TILE_ROWS if isinstance(instruction, Product) else 1

    def cut(across: int) -> list[Block]:
        return [
            block_of(instruction, rows, columns)
            for rows in cuts(whole.rows[1], row_unit, pieces // across)
            for columns in cuts(whole.columns[1], STRIP, across)
        ]

    needs_whole_rows = isinstance(instruction, Map) and instruction.formula.reductions
    ways = [1] if needs_whole_rows else [n for n in range(1, pieces + 1) if pieces % n == 0]
    # A thread that updates the columns of weights which it has multiplied by keeps them in its
    # cache. That is worth some repeated packing.
    lasting = isinstance(instruction, Product) and any(
        t.buffer.array is not None for t in instruction.writes
    )

    def slowest(blocks: list[Block]) -> float:
        is_by_columns = blocks[0].rows == whole.rows
        return max(block.cost for block in blocks) * (0.8 if lasting and is_by_columns else 1)

    return min(map(cut, ways), key=slowest)


def partition(
    phase: Sequence[Map | Product], threads: int, given: Sequence[list[Block]] = ()
) -> list[list[Block]]:
    """The blocks that each thread runs, after those ``given``. Some threads may get no list."""
    cut = sorted((_blocks(i, threads) for i in phase), key=len, reverse=True)
    total = sum(block.cost for blocks in cut for block in blocks)
    worthwhile = min(threads, sum(map(len, cut)), int(total / SMALLEST_SHARE))
    count = max(len(given), worthwhile, *map(len, cut))
    parts = [list(given[i]) if i < len(given) else [] for i in range(count)]
    for blocks in cut:
        # In the same order each time, a thread tends to read what it has written itself.
        idlest = sorted(range(count), key=lambda i: sum(block.cost for block in parts[i]))
        for i, block in zip(sorted(idlest[: len(blocks)]), blocks, strict=True):
            parts[i].append(block)
    return parts
