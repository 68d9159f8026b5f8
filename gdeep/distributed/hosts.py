"""The ranks by host, and the memory that those of one host share."""

import contextlib
import os
import shutil
from collections.abc import Iterator

import numpy as np
from mpi4py import MPI
from numpy.typing import NDArray

from gdeep.distributed.channel import Channel
from gdeep.distributed.ending import silence_stderr
from gdeep.distributed.polling import BRISK, Pace

_SHARED_FOLDER = "/dev/shm"


class Window:
    """Memory that the ranks of a host share. It lasts until exit, so no array can outlive it."""

    def __init__(self, channel: Channel, host: MPI.Intracomm, nbytes: int) -> None:
        self._channel, self._host = channel, host
        with _quietly():
            self._window = MPI.Win.Allocate_shared(nbytes if host.rank == 0 else 0, comm=host)
        self._window.Lock_all(MPI.MODE_NOCHECK)
        self.memory: NDArray[np.uint8] = np.asarray(self._window.Shared_query(0)[0], np.uint8)

    def sync(self) -> None:
        """Order this rank's reads and writes. One is due on each side of a meeting."""
        self._window.Sync()

    def barrier(self, pace: Pace = BRISK) -> None:
        """Afterwards each rank of the host sees what the others wrote before."""
        if self._host.size > 1:
            self.sync()
            self._channel.wait(self._host.Ibarrier, pace)
            self.sync()


class Hosts:
    """Collective to create, as part of an operation. So are its methods."""

    def __init__(self, channel: Channel) -> None:
        self._channel = channel
        with channel.blocking() as comm:
            self._host = MPI.Intracomm(comm.Split_type(MPI.COMM_TYPE_SHARED, comm.rank))
            self.rank, self.size = self._host.rank, self._host.size  # on this host
            self.are_several = self.size < comm.size
            # The first rank of each host, or null on the others. One host needs none.
            is_leader = self.are_several and self.rank == 0
            self.leaders = MPI.Intracomm(comm.Split(0 if is_leader else MPI.UNDEFINED, comm.rank))

    def window(self, nbytes: int) -> Window | None:
        """One on each host, or None on all where one is short of shared memory."""
        with self._channel.blocking() as comm:
            if comm.allreduce(self.size == 1 or _has_room(nbytes), MPI.LAND):
                return Window(self._channel, self._host, nbytes)
        return None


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
