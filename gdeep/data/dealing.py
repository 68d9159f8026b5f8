"""Which rows each rank takes at each step. It depends on the seed and the position alone."""

from collections.abc import Sequence
from itertools import accumulate
from typing import Any, NamedTuple

from numpy.typing import NDArray

from gdeep.data.dataset import shuffled


def share(count: int, rank: int, size: int) -> range:
    """A rank's part of ``count`` rows."""
    return range(count * rank // size, count * (rank + 1) // size)


class Batch(NamedTuple):
    """A global batch's number of rows, and which of them are this rank's."""

    rows: int
    mine: range


class Dealer:
    """Deals ``rows`` rows that every rank holds. All batches but an epoch's last are full."""

    def __init__(self, rows: int, batch_size: int, seed: int, rank: int, size: int) -> None:
        self.rows, self.batch_size, self.seed = rows, batch_size, seed
        self.steps = -(-rows // batch_size)
        self._full, self._rank, self._size = rows // batch_size, rank, size
        self._order: tuple[int, NDArray[Any]] | None = None

    def batch(self, step: int) -> Batch:
        rows = min(self.batch_size, self.rows - step * self.batch_size)
        return Batch(rows, share(rows, self._rank, self._size))

    def steps_alike(self, step: int) -> int:
        """How many steps from ``step`` on have the same ``batch``, on every rank."""
        return max(1, self._full - step)

    def held(self, epoch: int, step: int, count: int) -> NDArray[Any]:
        """A (count, rows) table of all that this rank holds of some batches that are alike."""
        start, rows = step * self.batch_size, self.batch(step).rows
        return self._shuffled(self.rows, epoch)[start : start + count * rows].reshape(count, rows)

    def mine(self, step: int) -> slice:
        """This rank's columns of ``held``."""
        mine = self.batch(step).mine
        return slice(mine.start, mine.stop)

    def held_position(self, epoch: int, step: int) -> tuple[int, ...]:
        """Numbers that tell a row of ``held`` from every other."""
        return epoch, step

    def _shuffled(self, count: int, epoch: int, *more: int) -> NDArray[Any]:
        if self._order is None or self._order[0] != epoch:
            self._order = None  # so that two orders never take memory at once
            self._order = epoch, shuffled(count, self.seed, epoch, *more)
        return self._order[1]


class ShardDealer(Dealer):
    """Deals rows of which each rank holds its own ``counts[rank]``.

    Every batch draws on each shard in proportion to its size. After the short last batch has had
    its part, the shards are laid end to end, and full batch ``s`` of ``F`` takes places ``s``,
    ``s + F`` and so on. So a rank's share changes by one row at most, and seldom.
    """

    def __init__(self, counts: Sequence[int], batch_size: int, seed: int, rank: int) -> None:
        super().__init__(sum(counts), batch_size, seed, rank, len(counts))
        self._count = counts[rank]
        edges = [0, *accumulate(counts)]
        self._last = [edge * (self.rows % batch_size) // self.rows for edge in edges]
        self._edges = [edge - last for edge, last in zip(edges, self._last, strict=True)]

    def batch(self, step: int) -> Batch:
        if step == self._full:
            return Batch(self._last[-1], range(*self._last[self._rank : self._rank + 2]))
        first, end = self._edges[self._rank : self._rank + 2]
        return Batch(self.batch_size, range(*(-((step - e) // self._full) for e in (first, end))))

    def steps_alike(self, step: int) -> int:
        if step == self._full:
            return 1
        changes = (edge % self._full for edge in self._edges)
        return min((change for change in changes if change > step), default=self._full) - step

    def held(self, epoch: int, step: int, count: int) -> NDArray[Any]:
        def dealt_below(edge: int) -> int:
            rounds, rest = divmod(edge, self._full or 1)
            return rounds * step + min(rest, step)

        start = dealt_below(self._edges[self._rank + 1]) - dealt_below(self._edges[self._rank])
        order, rows = self._shuffled(self._count, epoch, self._rank), len(self.batch(step).mine)
        return order[start : start + count * rows].reshape(count, rows)

    def mine(self, step: int) -> slice:
        return slice(None)

    def held_position(self, epoch: int, step: int) -> tuple[int, ...]:
        return epoch, step, self._rank
