"""Summing through shared memory, for ranks that are all on one host."""

import contextlib
import os
import shutil
from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np
from mpi4py import MPI
from numpy.typing import NDArray

from gdeep.distributed.channel import Channel
from gdeep.distributed.ending import silence_stderr

_SLICE_BYTES = 1 << 20  # the most that a rank adds between two barriers
_LINE_BYTES = 64
_SHARED_FOLDER = "/dev/shm"


def pays(nbytes: int, ranks: int) -> bool:
    """Whether the window beats Allreduce: it takes a barrier a rank, each dearer with more."""
    return nbytes >= 2048 * ranks**2


class Window:
    """One running total in shared memory, cut into a slice for each rank.

    Each rank starts one slice and then moves on to add to the next, so that every number is read
    once, in an order that depends on the rank count alone.
    """

    def __init__(self, channel: Channel, window: MPI.Win) -> None:
        self._channel, self._window = channel, window
        window.Lock_all(MPI.MODE_NOCHECK)
        # Two totals in turn: a rank may start the next while others still read the last.
        self._totals = np.split(np.asarray(window.Shared_query(0)[0], np.uint8), 2)

    @staticmethod
    def open(channel: Channel) -> "Window | None":
        """Collective. None where the ranks span hosts or shared memory is short."""
        nbytes = 2 * channel.size * _SLICE_BYTES
        with channel.blocking() as comm:
            host = comm.Split_type(MPI.COMM_TYPE_SHARED)
            possible = host.size == comm.size and _has_room(nbytes)
            host.Free()
            if not comm.allreduce(possible, MPI.LAND):
                return None
            with _quietly():
                window = MPI.Win.Allocate_shared(nbytes if comm.rank == 0 else 0, comm=comm)
        return Window(channel, window)

    def sum_in_place(self, flat: NDArray[Any]) -> None:
        rounds = -(-flat.nbytes // (self._channel.size * _SLICE_BYTES))
        # An overflow is the caller's to find, as it would be after Allreduce.
        with self._channel.sequence(), np.errstate(all="ignore"):
            for part in _split(flat, rounds):
                self._sum_round(flat[part])

    def _sum_round(self, mine: NDArray[Any]) -> None:
        self._totals.reverse()
        total = self._totals[0][: mine.nbytes].view(mine.dtype)
        slices, rank = _split(mine, self._channel.size), self._channel.rank
        first, *middle, last = slices[rank:] + slices[:rank]
        total[first] = mine[first]
        self._barrier()
        for part in (*middle, last):
            np.add(total[part], mine[part], out=total[part])
            if part is last:  # finished, and still in this core's cache
                mine[part] = total[part]
            self._barrier()
        mine[: last.start] = total[: last.start]
        mine[last.stop :] = total[last.stop :]

    def _barrier(self) -> None:
        self._window.Sync()
        self._channel.barrier()
        self._window.Sync()


def _split(flat: NDArray[Any], parts: int) -> list[slice]:
    """Near-equal slices that share no cache line."""
    line = _LINE_BYTES // flat.itemsize
    lines = -(-flat.size // line)
    edges = (min(lines * part // parts * line, flat.size) for part in range(parts + 1))
    return [slice(start, stop) for start, stop in pairwise(edges)]


def _has_room(nbytes: int) -> bool:
    # A window that does not fit is granted all the same, and its first write is a SIGBUS.
    # MPI's own buffers grow in the same place, so leave them as much again.
    return not os.path.isdir(_SHARED_FOLDER) or shutil.disk_usage(_SHARED_FOLDER).free > 2 * nbytes


@contextlib.contextmanager
def _quietly() -> Iterator[None]:
    """Open MPI prints an "Error" about UCX, which a shared window does not use."""
    stderr = os.dup(2)
    silence_stderr()
    try:
        yield
    finally:
        os.dup2(stderr, 2)
        os.close(stderr)
