"""Summing gradients across hosts: within each in shared memory, then between them in buckets."""

import time
from collections.abc import Callable, Hashable, Sequence
from contextlib import AbstractContextManager
from functools import partial
from statistics import median
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gdeep.distributed.channel import Channel
from gdeep.distributed.courier import Courier
from gdeep.distributed.gradients import Gradients
from gdeep.distributed.hosts import Hosts, Window
from gdeep.distributed.polling import BRISK, IDLE, TRANSFER
from gdeep.distributed.slices import split
from gmat.graph import ops
from gmat.graph.tensor import Graph, Tensor

_PAGE_BYTES = 4096
_BUCKET_BYTES = 1 << 19  # less than this is not worth a message of its own
_TERMS = 8  # added by one kernel
_TRIAL_STEPS, _STEPS_BETWEEN_TRIALS = 16, 1024


class Site:
    """On each host, a row of `nbytes` for each rank's gradients and one for their total.

    Gradients mean nothing between steps, so all trainers of a world take turns at one site.
    """

    def __init__(self, hosts: Hosts, window: Window, nbytes: int) -> None:
        self.hosts, self.window, self.nbytes = hosts, window, nbytes
        start = -window.memory.ctypes.data % _PAGE_BYTES
        self.rows = window.memory[start:][: _rows(hosts) * nbytes].reshape(-1, nbytes)
        self.user: Hashable = None
        self.courier = Courier(hosts.leaders) if hosts.leaders else None

    @staticmethod
    def open(hosts: Hosts, nbytes: int) -> "Site | None":
        """Collective."""
        nbytes += -nbytes % _PAGE_BYTES
        window = hosts.window(_rows(hosts) * nbytes + _PAGE_BYTES)
        return Site(hosts, window, nbytes) if window else None


def _rows(hosts: Hosts) -> int:
    return hosts.size + (hosts.size > 1)  # a lone rank's row is its host's total too


class Trial:
    """Finds out whether sending during the backward pass pays, by timing steps of both kinds.

    It does on a slow link. A fast one keeps the core busy, and the two then only disturb each
    other. The sums have the same bits either way.
    """

    def __init__(self) -> None:
        self._step = 0
        self._seconds: tuple[list[float], list[float]] = [], []
        self._early_is_faster = False

    @property
    def wants_early(self) -> bool:
        return bool(self._step % 2) if self._step < _TRIAL_STEPS else self._early_is_faster

    def count(self, seconds: float) -> None:
        if self._step < _TRIAL_STEPS:
            self._seconds[self._step % 2].append(seconds)
        self._step = (self._step + 1) % _STEPS_BETWEEN_TRIALS
        if self._step == _TRIAL_STEPS:
            late, early = map(median, self._seconds)
            self._early_is_faster, self._seconds = early < late, ([], [])


class BucketedGradients(Gradients):
    """A bucket at a time, last layers first, each rank adds up one slice of its host's rows.

    The host's first rank then sums that total with the other hosts, and all update from it.
    """

    def __init__(
        self,
        site: Site,
        channel: Channel,
        span: Callable[[str], AbstractContextManager[None]],
        size: int,
        dtype: np.dtype[Any],
    ) -> None:
        self._site, self._channel, self._span = site, channel, span
        self._rows: list[NDArray[Any]] = [row.view(dtype)[:size] for row in site.rows]
        self.mine = self._rows[site.hosts.rank]
        self._name = object()
        self._trial = Trial()
        self._sends_early, self._began = False, 0.0
        self._unsent: list[slice] = []

    def prepare(self, layout: Hashable) -> None:
        if self._site.user != (self._name, layout):
            self._site.user = self._name, layout
            self.mine[...] = 0

    def record_sum(self, graph: Graph, edges: Sequence[int]) -> Tensor:
        rows, hosts = [graph.stored(row) for row in self._rows], self._site.hosts
        buckets = self._buckets(edges)

        def call(name: str, touched: list[Tensor], *actions: Callable[[], None]) -> None:
            def function(*_: Any) -> None:
                with self._span(name):
                    for action in actions:
                        action()

            # The arrays are in host memory already: `touched` only sets the order.
            ops.host_call(graph, function, [], touched)

        for bucket in buckets:
            parts = [row.part(bucket.start, (bucket.stop - bucket.start,)) for row in rows]
            actions = [self._begin if bucket is buckets[0] else self._site.window.barrier]
            if hosts.size > 1:
                call("wait for a bucket", parts, actions.pop())
                _record_addition(parts[:-1], parts[-1], hosts.rank)
            if bucket is buckets[-1]:
                call("sum the buckets", rows, *actions, partial(self._finish, bucket))
            else:
                call("send a bucket", parts, *actions, partial(self._offer, bucket))
        return rows[-1]

    def _buckets(self, edges: Sequence[int]) -> list[slice]:
        buckets, stop = [], self.mine.size
        for start in reversed(edges):
            if (stop - start) * self.mine.itemsize >= _BUCKET_BYTES or start == edges[0]:
                buckets.append(slice(start, stop))
                stop = start
        return buckets

    def _begin(self) -> None:
        self._site.window.sync()
        least, _ = self._channel.begin("the sum of the gradients", self._trial.wants_early)
        self._site.window.sync()
        self._sends_early, self._began = bool(least), time.perf_counter()

    def _offer(self, bucket: slice) -> None:
        self._unsent.append(bucket)
        if self._sends_early:
            self._send(in_background=True)

    def _send(self, in_background: bool) -> None:
        self._site.window.barrier()
        # Always bucket by bucket, since the order of a sum depends on where it was cut.
        if courier := self._site.courier:
            for bucket in self._unsent:
                courier.send(self._rows[-1][bucket], in_background)
        self._unsent.clear()

    def _finish(self, bucket: slice) -> None:
        self._unsent.append(bucket)
        self._send(in_background=False)
        if self._site.courier:
            self._channel.wait_until(self._site.courier.is_done, TRANSFER)
        self._site.window.barrier(BRISK if self._site.courier else IDLE)
        self._channel.end()
        self._trial.count(time.perf_counter() - self._began)


def _record_addition(terms: list[Tensor], total: Tensor, rank: int) -> None:
    """This rank's slice of `total`."""
    mine = split(total.size, total.dtype.itemsize, len(terms))[rank]
    if mine.start == mine.stop:
        return
    total, *terms = (t.part(mine.start, (mine.stop - mine.start,)) for t in (total, *terms))
    for first in range(0, len(terms), _TERMS):
        so_far = [total] if first else []
        ops.apply(lambda a, *rest: sum(rest, a), *so_far, *terms[first : first + _TERMS], out=total)
