"""Sums between hosts that go on while the rank computes."""

import threading
import time
from collections import deque
from collections.abc import Iterator
from typing import Any

import numpy as np
from mpi4py import MPI
from numpy.typing import NDArray

from gdeep.distributed.slices import split

_MOST_BYTES = 16 << 20  # in one exchange, which needs as much again to receive into
# With fewer hosts than this, Open MPI's Iallreduce sends everything to one of them and back.
_MANY_HOSTS = 4
_PAUSE = 2e-4  # seconds between polls: a socket's buffer lasts longer


class Courier:
    """Sums arrays over `comm`, in the order that they were sent. Local to create.

    MPI moves data only while it is polled, so a thread polls.
    """

    def __init__(self, comm: MPI.Intracomm) -> None:
        self._comm = comm
        self._sum = self._sum_by_slices if comm.size < _MANY_HOSTS else self._sum_by_library
        self._spare = np.empty(0, np.uint8)
        self._sums: deque[Iterator[MPI.Request]] = deque()
        self._request = MPI.Request()
        self._turn = threading.Lock()
        self._has_work = threading.Event()
        if MPI.Query_thread() == MPI.THREAD_MULTIPLE:  # the script may have started MPI with less
            threading.Thread(target=self._keep_polling, name="gdeep", daemon=True).start()

    def send(self, flat: NDArray[Any], in_background: bool) -> None:
        """Start to replace `flat` by its sum. It must be left alone until `is_done`."""
        for part in split(flat.size, flat.itemsize, -(-flat.nbytes // _MOST_BYTES)):
            self._sums.append(self._sum(flat[part]))
        if not self.is_done() and in_background:
            self._has_work.set()

    def is_done(self) -> bool:
        with self._turn:
            while self._sums and self._request.Test():
                if (request := next(self._sums[0], None)) is None:
                    self._sums.popleft()
                else:
                    self._request = request
            return not self._sums

    def _keep_polling(self) -> None:
        while self._has_work.wait():
            self._has_work.clear()
            while not self.is_done():
                time.sleep(_PAUSE)

    def _room(self, count: int, dtype: np.dtype[Any]) -> NDArray[Any]:
        if self._spare.size < count * dtype.itemsize:
            self._spare = np.empty(count * dtype.itemsize, np.uint8)
        return self._spare[: count * dtype.itemsize].view(dtype)

    def _sum_by_library(self, flat: NDArray[Any]) -> Iterator[MPI.Request]:
        copy = self._room(flat.size, flat.dtype)  # in place, Open MPI is as slow as with few hosts
        copy[...] = flat
        yield self._comm.Iallreduce(copy, flat)

    def _sum_by_slices(self, flat: NDArray[Any]) -> Iterator[MPI.Request]:
        """Each rank sums one slice and hands it round."""
        rank, size = self._comm.rank, self._comm.size
        slices = split(flat.size, flat.itemsize, size)
        counts, starts = [s.stop - s.start for s in slices], [s.start for s in slices]
        mine = flat[slices[rank]]
        inbox = self._room(size * mine.size, flat.dtype).reshape(size, mine.size)
        is_other = np.arange(size) != rank
        yield self._comm.Ialltoallv(
            (flat, (is_other * counts, starts)),
            (inbox, (is_other * mine.size, np.arange(size) * mine.size)),
        )
        with np.errstate(all="ignore"):  # an overflow is the caller's to find
            for other in np.flatnonzero(is_other):
                mine += inbox[other]
        yield self._comm.Iallgatherv(MPI.IN_PLACE, (flat, (counts, starts)))
