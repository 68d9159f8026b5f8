"""Summing private arrays through shared memory, for ranks that are all on one host."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from gdeep.distributed.hosts import Hosts, Window
from gdeep.distributed.slices import split

_SLICE_BYTES = 1 << 20  # the most that a rank adds between two barriers


def pays(nbytes: int, ranks: int) -> bool:
    """Whether the ring beats Allreduce: it takes a barrier a rank, each dearer with more."""
    return nbytes >= 2048 * ranks**2


class Ring:
    """One running total in shared memory, cut into a slice for each rank.

    Each rank starts one slice and then moves on to add to the next, so that every number is read
    once, in an order that depends on the rank count alone.
    """

    def __init__(self, hosts: Hosts, window: Window) -> None:
        self._rank, self._size, self._window = hosts.rank, hosts.size, window
        # Two totals in turn: a rank may start the next while others still read the last.
        self._totals = np.split(window.memory, 2)

    @staticmethod
    def open(hosts: Hosts) -> "Ring | None":
        """Collective. None where the ranks span hosts or shared memory is short."""
        window = None if hosts.are_several else hosts.window(2 * hosts.size * _SLICE_BYTES)
        return Ring(hosts, window) if window else None

    def sum_in_place(self, flat: NDArray[Any]) -> None:
        rounds = -(-flat.nbytes // (self._size * _SLICE_BYTES))
        # An overflow is the caller's to find, as it would be after Allreduce.
        with np.errstate(all="ignore"):
            for part in split(flat.size, flat.itemsize, rounds):
                self._sum_round(flat[part])

    def _sum_round(self, mine: NDArray[Any]) -> None:
        self._totals.reverse()
        total = self._totals[0][: mine.nbytes].view(mine.dtype)
        slices = split(mine.size, mine.itemsize, self._size)
        first, *middle, last = slices[self._rank :] + slices[: self._rank]
        total[first] = mine[first]
        self._window.barrier()
        for part in (*middle, last):
            np.add(total[part], mine[part], out=total[part])
            if part is last:  # finished, and still in this core's cache
                mine[part] = total[part]
            self._window.barrier()
        mine[: last.start] = total[: last.start]
        mine[last.stop :] = total[last.stop :]
