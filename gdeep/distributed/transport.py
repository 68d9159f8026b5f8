"""Sums and byte exchanges over a `Channel`."""

from functools import cache, cached_property, partial
from typing import Any

import numpy as np
from mpi4py import MPI
from numpy.typing import NDArray

from gdeep.distributed.buckets import Site
from gdeep.distributed.channel import Channel
from gdeep.distributed.hosts import Hosts
from gdeep.distributed.polling import BRISK, TRANSFER
from gdeep.distributed.ring import Ring, pays

MAX_COUNT = 1 << 28  # elements in one MPI call, whose counts are 32-bit
_SMALL_BYTES = 1 << 14  # sent at once, so that waiting ranks may sleep
_PADDED_BYTES = 1 << 10  # up to here, padding all payloads to one length saves a message


def _pieces(flat: NDArray[Any], count: int) -> list[NDArray[Any]]:
    return [flat[start : start + count] for start in range(0, flat.size, count)]


class Transport:
    """Collective to create; get one with `Transport.of`."""

    def __init__(self, comm: MPI.Intracomm) -> None:
        self.channel = Channel(comm)
        self._site: Site | None = None

    @staticmethod
    def of(comm: MPI.Intracomm) -> "Transport":
        """One for each communicator, since MPI has only so many to give."""
        transport = comm.Get_attr(_transport_key())
        if not isinstance(transport, Transport):
            transport = Transport(comm)
            comm.Set_attr(_transport_key(), transport)
        return transport

    def sum_in_place(self, flat: NDArray[Any]) -> None:
        self.channel.begin(f"allreduce of {flat.size} {flat.dtype.type.__name__} numbers")
        self._sum(flat)
        self.channel.end()

    def _sum(self, flat: NDArray[Any]) -> None:
        channel, is_large = self.channel, flat.nbytes > _SMALL_BYTES
        if is_large and pays(flat.nbytes, channel.size) and self._ring:
            self._ring.sum_in_place(flat)
            return
        pace = TRANSFER if is_large else BRISK
        for piece in _pieces(flat, MAX_COUNT):
            channel.wait(partial(channel.comm.Iallreduce, MPI.IN_PLACE, piece), pace)

    @cached_property
    def _hosts(self) -> Hosts:
        return Hosts(self.channel)

    @cached_property
    def _ring(self) -> Ring | None:
        return Ring.open(self._hosts)

    def site(self, nbytes: int) -> Site | None:
        """A place to sum gradients of `nbytes`, or None: on one host, or short of shared memory."""
        self.channel.begin(f"the first sum of {nbytes} bytes of gradients")
        site = self._site
        if self._hosts.are_several and (site is None or site.nbytes < nbytes):
            # Older trainers keep the site that they were given. Doubling bounds the sum of those.
            site = Site.open(self._hosts, max(nbytes, 2 * site.nbytes if site else 0))
            self._site = site or self._site
        self.channel.end()
        return site

    def exchange(self, what: str, payload: bytes) -> list[memoryview]:
        """Every rank's bytes, in rank order. Each may have padding behind it."""
        _, longest = self.channel.begin(what, len(payload))
        parts = self._padded(payload, longest) if longest <= _PADDED_BYTES else self._exact(payload)
        self.channel.end()
        return parts

    def _padded(self, payload: bytes, length: int) -> list[memoryview]:
        channel = self.channel
        joined = memoryview(bytearray(length * channel.size))
        channel.wait(partial(channel.comm.Iallgather, payload.ljust(length), joined))
        return [joined[rank * length : (rank + 1) * length] for rank in range(channel.size)]

    def _exact(self, payload: bytes) -> list[memoryview]:
        channel = self.channel
        lengths = np.zeros(channel.size, np.int64)
        lengths[channel.rank] = len(payload)
        self._sum(lengths)
        joined = np.empty(lengths.sum(), np.uint8)
        parts = np.split(joined, lengths.cumsum()[:-1])
        parts[channel.rank][:] = np.frombuffer(payload, np.uint8)
        if joined.size <= MAX_COUNT:
            gather = partial(channel.comm.Iallgatherv, MPI.IN_PLACE, (joined, lengths.tolist()))
            channel.wait(gather, TRANSFER)
        else:
            for root, part in enumerate(parts):
                for piece in _pieces(part, MAX_COUNT):
                    channel.wait(partial(channel.comm.Ibcast, piece, root), TRANSFER)
        return [part.data for part in parts]


@cache
def _transport_key() -> int:
    return MPI.Comm.Create_keyval()
