"""Shuffled batches, passed through a function of the user's."""

import inspect
import os
from collections.abc import Callable, Generator, Iterator
from dataclasses import KW_ONLY, dataclass, field
from itertools import count
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gdeep import checks, distributed
from gdeep.data import producers
from gdeep.data.dataset import Dataset, is_on_device, read_rows
from gdeep.data.dealing import Dealer, ShardDealer
from gdeep.distributed import World
from gdeep.errors import InputError

Pair = tuple[NDArray[Any], NDArray[Any]]
Numbered = tuple[NDArray[Any], NDArray[Any], NDArray[Any]]  # x, y, and their rows in the data


def dealer_for(data: Dataset, batch_size: int, seed: int, world: World) -> Dealer:
    """Collective, if the data is sharded."""
    counts = world.allgather(len(data)) if data.sharded else [len(data)]
    checks.some_rows(sum(counts))
    if len(counts) > 1:
        return ShardDealer(counts, batch_size, seed, world.rank)
    return Dealer(len(data), batch_size, seed, world.rank, world.size)


@dataclass(frozen=True, eq=False)
class Batches:
    """What ``gdeep.batches`` returns: pass it to ``fit``, or loop over it once for each epoch.

    ``transform(x, y)`` returns a batch's new ``(x, y)``. If it has a parameter ``rng``, that gets
    a NumPy generator which depends on the seed, the epoch and the step alone. ``mode`` says who
    makes the batches: the caller ("inline"), a "thread", or ``workers`` of "process". By default
    ``seed`` is the trainer's in ``fit``, and 0 in a loop.
    """

    data: Dataset
    batch_size: int
    _: KW_ONLY
    transform: Callable[..., Any] | None = None
    mode: str = "inline"
    workers: int = 2
    seed: int | None = None
    _loops: Iterator[int] = field(default_factory=count, init=False, repr=False)

    def __post_init__(self) -> None:
        if not isinstance(self.data, Dataset):
            raise InputError(f"batches needs a gdeep Dataset but got a {type(self.data).__name__}")
        checks.settle(
            self,
            batch_size=checks.whole("batch_size", self.batch_size),
            workers=checks.whole("workers", self.workers, most=256),
            seed=None if self.seed is None else checks.seed(self.seed),
        )
        if not (self.transform is None or callable(self.transform)):
            raise InputError(
                f"transform must be a function of (x, y) but is {self.transform!r:.60}"
            )
        if self.mode not in ("inline", "thread", "process"):
            raise InputError(
                f"mode must be 'inline', 'thread' or 'process' but is {self.mode!r:.60}"
            )
        if self.mode == "process" and not hasattr(os, "fork"):
            raise InputError("mode='process' needs fork, which this system lacks; use 'thread'")
        if self.mode == "process" and any(map(is_on_device, (self.data.x, self.data.y))):
            raise InputError("mode='process' cannot read data on a GPU; use 'thread'")

    def __len__(self) -> int:
        """The number of batches in an epoch."""
        if self.data.sharded:
            raise TypeError("the number of batches of sharded data depends on the other ranks")
        return -(-len(self.data) // self.batch_size)

    def __iter__(self) -> Iterator[Pair]:
        """The first loop gives epoch 0, the next epoch 1, and so on."""
        return self.epoch(next(self._loops))

    def epoch(self, number: int, start: int = 0, world: World | None = None) -> Iterator[Pair]:
        """This rank's rows of an epoch's batches, from batch ``start`` on. Both count from 0."""
        dealer = dealer_for(
            self.data, self.batch_size, self.seed or 0, world or distributed.world()
        )
        first = checks.whole("epoch", number, least=0) * dealer.steps
        start = checks.whole("start", start, 0, dealer.steps)
        steps = range(first + start, first + dealer.steps)
        return ((x, y) for x, y, _ in self.produce(dealer, steps))

    def produce(self, dealer: Dealer, steps: range) -> Generator[Numbered, None, None]:
        """``steps`` count on from one epoch to the next.

        Each batch brings its rows' numbers: ``dealer`` keeps one shuffle, and may be an epoch on.
        """
        transform = self.transform
        is_random = transform is not None and "rng" in inspect.signature(transform).parameters

        def make(number: int) -> Numbered:
            epoch, step = divmod(number, dealer.steps)
            (index,), mine = dealer.held(epoch, step, 1), dealer.mine(step)
            if transform is None or not len(index):
                index = index[mine]
                return read_rows(self.data.x, index), read_rows(self.data.y, index), index
            # Of the whole batch, so that the result is the same at any rank count.
            x, y = read_rows(self.data.x, index), read_rows(self.data.y, index)
            if is_random:
                place = np.random.SeedSequence(
                    dealer.seed, spawn_key=dealer.held_position(epoch, step)
                )
                made = transform(x, y, rng=np.random.default_rng(place))
            else:
                made = transform(x, y)
            x, y = _checked(made, len(index))
            # Copies, as the transform may reuse its arrays while these still wait in a queue.
            return np.array(x[mine]), np.array(y[mine]), index[mine]

        if self.mode == "process":
            return producers.in_processes(make, steps, self.workers)
        return (producers.in_thread if self.mode == "thread" else producers.inline)(make, steps)


def _checked(made: Any, rows: int) -> Pair:
    if not (isinstance(made, tuple | list) and len(made) == 2):
        raise InputError(f"transform must return (x, y) but gave a {type(made).__name__}")
    x, y = checks.rows("the transform's x", made[0]), checks.rows("the transform's y", made[1])
    if not len(x) == len(y) == rows:
        raise InputError(
            f"transform must keep a batch's {rows} rows but gave {len(x)} of x and {len(y)} of y"
        )
    return x, y
