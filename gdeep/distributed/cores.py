"""Sharing a host's cores among its ranks."""

import functools
import os
import socket
from collections.abc import Sequence
from typing import Any

import gmat
from gdeep.distributed import launcher
from gdeep.distributed.collectives import World


def _affinity() -> frozenset[int]:
    if hasattr(os, "sched_getaffinity"):
        return frozenset(os.sched_getaffinity(0))
    return frozenset(range(os.cpu_count() or 1))


def fair_share(mine: frozenset[int], masks: Sequence[frozenset[int]], usable: int) -> int:
    """Cores for the rank with affinity `mine`, among `masks`, those of all ranks on its host.

    A core is split evenly among the ranks that may run on it. `usable` below the size of the mask
    is a CPU quota, which the ranks of a host share.
    """
    share = sum(1 / sum(core in mask for mask in masks) for core in mine)
    if usable < len(mine):
        share = min(share, usable / len(masks))
    return max(1, int(share + 1e-9))


@functools.cache
def _blas_pools() -> list[tuple[Any, int]]:
    """Each with the threads that it began with, which the user's own variables may have set."""
    from threadpoolctl import ThreadpoolController

    pools = ThreadpoolController().select(user_api="blas").lib_controllers
    return [(pool, pool.num_threads) for pool in pools]


def _take(rank: int, cores: int | None) -> None:
    gmat.share_host(rank=rank, cores=cores)
    # Users' own layers and float64 run on NumPy's BLAS, whose idle threads spin.
    for pool, threads in _blas_pools():
        pool.set_num_threads(min(threads, cores or threads))


def share_by_launcher() -> None:
    """A first estimate that needs no collective: the other ranks are taken to be unpinned."""
    ranks = launcher.ranks_on_host()
    cores = max(1, gmat.usable_cores() // ranks) if ranks else None
    _take(launcher.rank_on_host(), cores)


def share_by_affinity(world: World) -> None:
    """Collective."""
    host, mine = socket.gethostname(), _affinity()
    places = world.allgather((host, mine))
    neighbours = [rank for rank, (name, _) in enumerate(places) if name == host]
    cores = fair_share(mine, [places[rank][1] for rank in neighbours], gmat.usable_cores())
    _take(neighbours.index(world.rank), cores)
