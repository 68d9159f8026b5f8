"""Sums and byte exchanges over a `Channel`."""

from functools import cache, cached_property, partial
from typing import Any

import numpy as np
from mpi4py import MPI
from numpy.typing import NDArray

from gdeep.distributed.channel import Channel
from gdeep.distributed.window import Window, pays

MAX_COUNT = 1 << 28  # elements in one MPI call, whose counts are 32-bit
_SMALL_BYTES = 1 << 14  # sent at once, so that waiting ranks may sleep


def _pieces(flat: NDArray[Any], count: int) -> list[NDArray[Any]]:
    return [flat[start : start + count] for start in range(0, flat.size, count)]


class Transport:
    """Collective to create; get one with `Transport.of`."""

    def __init__(self, comm: MPI.Intracomm) -> None:
        self.channel = Channel(comm)

    @staticmethod
    def of(comm: MPI.Intracomm) -> "Transport":
        """One for each communicator, since MPI has only so many to give."""
        transport = comm.Get_attr(_transport_key())
        if not isinstance(transport, Transport):
            transport = Transport(comm)
            comm.Set_attr(_transport_key(), transport)
        return transport

    def sum_in_place(self, flat: NDArray[Any]) -> None:
        self.channel.meet(f"allreduce of {flat.size} {flat.dtype.name} numbers")
        self._sum(flat)

    def _sum(self, flat: NDArray[Any]) -> None:
        channel = self.channel
        if flat.nbytes <= _SMALL_BYTES:
            channel.wait(partial(channel.comm.Iallreduce, MPI.IN_PLACE, flat))
        elif pays(flat.nbytes, channel.size) and self._window:
            self._window.sum_in_place(flat)
        else:
            with channel.sequence():
                channel.barrier()
                for piece in _pieces(flat, MAX_COUNT):
                    channel.wait(partial(channel.comm.Iallreduce, MPI.IN_PLACE, piece), nap=False)

    @cached_property
    def _window(self) -> Window | None:
        return Window.open(self.channel)

    def exchange(self, what: str, payload: bytes) -> list[memoryview]:
        """Every rank's bytes, in rank order."""
        with self.channel.sequence():
            self.channel.meet(what)
            return self._exchange(payload)

    def _exchange(self, payload: bytes) -> list[memoryview]:
        channel = self.channel
        lengths = np.zeros(channel.size, np.int64)
        lengths[channel.rank] = len(payload)
        self._sum(lengths)
        joined = np.empty(lengths.sum(), np.uint8)
        parts = np.split(joined, lengths.cumsum()[:-1])
        parts[channel.rank][:] = np.frombuffer(payload, np.uint8)
        if joined.size <= MAX_COUNT:
            gather = partial(channel.comm.Iallgatherv, MPI.IN_PLACE, (joined, lengths.tolist()))
            channel.wait(gather, nap=False)
        else:
            for root, part in enumerate(parts):
                for piece in _pieces(part, MAX_COUNT):
                    channel.wait(partial(channel.comm.Ibcast, piece, root), nap=False)
        return [part.data for part in parts]


@cache
def _transport_key() -> int:
    return MPI.Comm.Create_keyval()
