"""Sharing the instructions of a phase out among threads.

Cuts fall where they change no sum's order, so the bits of a result do not depend on the number
of threads.
"""

from dataclasses import dataclass
from itertools import pairwise

from gmat.cpu.layout import PANEL, TILE_ROWS
from gmat.graph.instructions import Map, Product

# Costs are rough counts of cycles. Less than this is not worth handing to another thread.
_SMALLEST_SHARE = 2500


@dataclass(frozen=True)
class Block:
    instruction: Map | Product
    rows: tuple[int, int]
    columns: tuple[int, int]
    cost: float


def _cost(instruction: Map | Product, rows: float, columns: float) -> float:
    vectors = -(-columns // 16)
    if isinstance(instruction, Map):
        passes = 1 + len(instruction.formula.reductions)
        return rows * (vectors * (2 + len(instruction.formula.steps) / 3) + 8 * passes)
    left_packing = (0.6 if instruction.left.transposed else 0.4) * rows
    right_packing = 0.25 * columns
    return instruction.depth * (0.4 * rows * vectors + left_packing + right_packing) + _cost(
        instruction.finish, rows, columns
    )


def _cuts(size: int, unit: int, pieces: int) -> list[tuple[int, int]]:
    edges = {min(size, round(size * i / pieces / unit) * unit) for i in range(pieces)} | {size}
    return list(pairwise(sorted(edges)))


def _blocks(instruction: Map | Product, threads: int) -> list[Block]:
    grid = instruction.finish if isinstance(instruction, Product) else instruction
    rows, columns = grid.rows, grid.columns
    pieces = max(1, min(threads, int(_cost(instruction, rows, columns) / _SMALLEST_SHARE)))
    row_unit = TILE_ROWS if isinstance(instruction, Product) else 1

    def cut(across: int) -> list[Block]:
        return [
            Block(instruction, r, c, _cost(instruction, r[1] - r[0], c[1] - c[0]))
            for r in _cuts(rows, row_unit, pieces // across)
            for c in _cuts(columns, PANEL, across)
        ]

    ways = [1] if grid.formula.reductions else [n for n in range(1, pieces + 1) if pieces % n == 0]
    return min(map(cut, ways), key=lambda blocks: max(block.cost for block in blocks))


def partition(phase: list[Map | Product], threads: int) -> list[list[Block]]:
    """The blocks that each thread runs. There may be fewer lists than threads."""
    cut = sorted((_blocks(i, threads) for i in phase), key=len, reverse=True)
    total = sum(block.cost for blocks in cut for block in blocks)
    count = max(len(cut[0]), min(threads, sum(map(len, cut)), int(total / _SMALLEST_SHARE)))
    parts: list[list[Block]] = [[] for _ in range(count)]
    for blocks in cut:
        # In the same order each time, a thread tends to read what it has written itself.
        idlest = sorted(range(count), key=lambda i: sum(block.cost for block in parts[i]))
        for i, block in zip(sorted(idlest[: len(blocks)]), blocks, strict=True):
            parts[i].append(block)
    return parts
