"""Choosing a product's tile. By a model, not by trial, so that every run gives the same bits."""

from typing import NamedTuple

THREADS = 256
WARP = 32


class Tile(NamedTuple):
    rows: int
    columns: int
    depth: int  # brought into shared memory at a time
    own_rows: int = 4  # of one thread, which always has four columns

    @property
    def shared_floats(self) -> int:
        factors = sum(max(n * (self.depth + 4), self.depth * (n + 4)) for n in self[:2])
        return max(factors, THREADS * self.own_rows * 4)


TILES = (
    Tile(8, 8, 256),
    Tile(16, 16, 128),
    Tile(16, 32, 128),
    Tile(32, 32, 64),
    Tile(64, 32, 32),
    Tile(64, 64, 32),
    Tile(128, 32, 32, 8),
    Tile(128, 64, 16, 8),
)


def blocks_of(size: int, block: int) -> int:
    return -(-size // block)


class _Costs(NamedTuple):
    """In cycles of one multiprocessor."""

    multiplication: float
    wide_multiplication: float  # where a thread has eight rows
    load: float
    block: float
    output: float
    round: float
    splitting: float
    split: float


_COSTS = _Costs(0.0125, 0.01, 0.08, 400, 0.3, 300, 2000, 40)


def _cycles(tile: Tile, splits: int, rows: int, columns: int, depth: int, processors: int) -> float:
    blocks = blocks_of(rows, tile.rows) * blocks_of(columns, tile.columns) * splits
    rounds, area = blocks_of(blocks_of(depth, splits), tile.depth), tile.rows * tile.columns
    multiplication = _COSTS.multiplication if tile.own_rows == 4 else _COSTS.wide_multiplication
    one_round = tile.depth * (area * multiplication + (tile.rows + tile.columns) * _COSTS.load)
    one_block = rounds * one_round + _COSTS.block + area * _COSTS.output
    # Two blocks on a multiprocessor hide each other's waiting.
    waiting = blocks_of(blocks, 2 * processors) * rounds * _COSTS.round
    adding = _COSTS.splitting + splits * _COSTS.split * blocks_of(area, 1024) if splits > 1 else 0
    return blocks_of(blocks, processors) * one_block + waiting + adding


def choose(rows: int, columns: int, depth: int, processors: int) -> tuple[Tile, int]:
    """A tile, and among how many blocks its depth is split."""
    options = [
        (tile, splits)
        for tile in TILES
        for splits in (1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 64, 128)
        if splits == 1 or splits * tile.depth <= depth
    ]
    return min(
        options, key=lambda option: _cycles(option[0], option[1], rows, columns, depth, processors)
    )
