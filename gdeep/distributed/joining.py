"""Making a private copy of a communicator, which is the first thing that ranks wait for.

Messages on the user's communicator would land in the user's own receives. So until the copy
exists, ranks learn about each other from notices that the launcher keeps.
"""

import contextlib
import functools

from mpi4py import MPI

from gdeep.distributed import calls, stalls
from gdeep.distributed.ending import abort_in_turn
from gdeep.distributed.polling import poll

CALL = "its first collective call"


def job_ranks(comm: MPI.Intracomm) -> list[int]:
    """The ranks of `comm` as the launcher numbers them."""
    return comm.Get_group().Translate_ranks(None, MPI.COMM_WORLD.Get_group())


def post(news: str) -> None:
    with contextlib.suppress(MPI.Exception):  # not every launcher keeps notices
        MPI.Publish_name(f"gdeep-rank-{MPI.COMM_WORLD.rank}-{news}", news)


def withdraw(news: str) -> None:
    with contextlib.suppress(MPI.Exception):
        MPI.Unpublish_name(f"gdeep-rank-{MPI.COMM_WORLD.rank}-{news}", news)


def _has_posted(rank: int, news: str) -> bool:
    with contextlib.suppress(MPI.Exception):  # no such notice
        MPI.Lookup_name(f"gdeep-rank-{rank}-{news}")
        return True
    return False


def duplicate(comm: MPI.Intracomm, timeout: float) -> MPI.Intracomm:
    ranks, rank = job_ranks(comm), comm.rank
    neighbour = ranks[(rank + 1) % comm.size]
    with contextlib.ExitStack() as afterwards:

        @functools.cache
        def answer() -> None:
            post("waits")
            afterwards.callback(withdraw, "waits")

        roll_call = stalls.RollCall(
            CALL, rank, ranks, timeout, answer, lambda other, _: _has_posted(ranks[other], "waits")
        )

        def tick() -> None:
            if _has_posted(neighbour, "left"):
                abort_in_turn(f"error: {calls.departure(neighbour, ranks[rank], CALL)}\n", rank)
            roll_call.tick()

        private, request = comm.Idup()
        poll(request.Test, tick)
    return private
