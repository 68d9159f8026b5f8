"""A private communicator on which waiting neither spins nor outlasts a rank that has left.

Every collective is started without blocking and finished by `Channel.wait`. A rank that exits
sends the others a goodbye holding the number of collectives it finished; a rank that is waiting
in a later one ends the job.
"""

import atexit
import contextlib
import functools
import os
import sys
import time
from array import array
from collections.abc import Callable, Iterator
from typing import NoReturn

import numpy as np
from mpi4py import MPI
from numpy.typing import NDArray

from gdeep.distributed import calls
from gdeep.distributed.ending import abort, abort_in_turn
from gdeep.errors import GdeepError

_EAGER_SECONDS = 0.02  # poll without sleeping for this long: a step's waits are shorter
_LONGEST_NAP = 0.01
_CHECK_SECONDS = 0.5  # between looks for a rank that has left
_STILL_HERE = -1
_JOINING = "its first collective call"
_INTERRUPTED = 130  # the exit status after Ctrl-C

_give_way: Callable[[], None] = getattr(os, "sched_yield", lambda: time.sleep(0))
_channels: list["Channel"] = []


def _poll(done: Callable[[], bool], check: Callable[[], None], nap: bool = True) -> None:
    """Wait for `done`, leaving the core to any rank that has work. MPI's own waits spin."""
    start = checked = time.monotonic()
    while not done():
        now = time.monotonic()
        if nap and now - start > _EAGER_SECONDS:
            time.sleep(min((now - start) / 50, _LONGEST_NAP))
        else:
            _give_way()
        if now - checked > _CHECK_SECONDS:
            check()
            checked = now


def _job_ranks(comm: MPI.Intracomm) -> list[int]:
    """The ranks of `comm` as the launcher numbers them."""
    return comm.Get_group().Translate_ranks(None, MPI.COMM_WORLD.Get_group())


def _report_departure(rank: int, call: str, turn: int) -> NoReturn:
    abort_in_turn(f"error: {calls.departure(rank, MPI.COMM_WORLD.rank, call)}\n", turn)


def _notice(rank: int) -> str:
    return f"gdeep-rank-{rank}-left"


def _duplicate(comm: MPI.Intracomm) -> MPI.Intracomm:
    # No goodbye can come before the private communicator exists, and one sent on the user's
    # would land in their own receives. So each rank asks the launcher about its neighbour.
    neighbour = _job_ranks(comm)[(comm.rank + 1) % comm.size]

    def check_neighbour() -> None:
        with contextlib.suppress(MPI.Exception):  # no such notice
            MPI.Lookup_name(_notice(neighbour))
            _report_departure(neighbour, _JOINING, comm.rank)

    private, request = comm.Idup()
    _poll(request.Test, check_neighbour)
    return private


@contextlib.contextmanager
def _setting_up() -> Iterator[None]:
    """Ctrl-C here ends the job at once: the others may be in a call that no goodbye reaches."""
    try:
        yield
    except KeyboardInterrupt:
        abort("", _INTERRUPTED)


class Channel:
    """Collective to create."""

    @_setting_up()
    def __init__(self, comm: MPI.Intracomm) -> None:
        watch_exit()
        self.comm = _duplicate(comm)
        self.rank, self.size = comm.rank, comm.size
        self._pid = os.getpid()
        self.job_ranks = _job_ranks(comm)
        self.calls: tuple[str, ...] = ()  # those under way, outermost first
        self.waited = 0.0
        self._doing: tuple[str, ...] = (_JOINING,)
        self._header = array("q", [0] * 4)
        self._compare_headers = functools.partial(
            self.comm.Iallreduce, MPI.IN_PLACE, [self._header, MPI.INT64_T], MPI.MAX
        )
        self._finished = 0
        self._pending: object = None  # the collective under way, which keeps its buffers alive
        self._cut_short = False
        self._goodbyes: NDArray[np.int64] = np.full(self.size, _STILL_HERE, np.int64)
        self._others = [rank for rank in range(self.size) if rank != self.rank]
        self._farewells = [
            self.comm.Irecv(self._goodbyes[rank : rank + 1], rank) for rank in self._others
        ]
        _channels.append(self)
        self.barrier()

    def wait(self, start: Callable[[], MPI.Request], nap: bool = True) -> None:
        """Run one non-blocking collective. A transfer that needs constant polling sets no `nap`."""
        if self.interrupted or self._pid != os.getpid():
            self._refuse()
        self._pending = start
        request = start()
        if not request.Test():
            began = time.perf_counter()
            _poll(request.Test, self._check_goodbyes, nap)
            self.waited += time.perf_counter() - began
        self._pending = None
        self._finished += 1

    def meet(self, what: str, number: int = 0) -> tuple[int, int]:
        """Begin `what`, or end the job if a rank is at something else.

        Everything that ranks do together begins with this one message, so it always matches.
        Returns the least and the greatest of the ranks' `number`.
        """
        self._doing = (*self.calls, what)
        mark, header = calls.call_fingerprint(self._doing), self._header
        header[0], header[1], header[2], header[3] = mark, -mark, number, -number
        self.wait(self._compare_headers)
        if header[0] != -header[1]:
            self._report_mismatch()
        return -header[3], header[2]

    def _report_mismatch(self) -> NoReturn:
        mine, error = calls.name_call(self._doing), sys.exception()
        with self.blocking() as comm:
            everyone = comm.allgather(f"{mine}, after {error!r}," if error else mine)
        abort_in_turn(f"error: {calls.mismatch(everyone, self.job_ranks)}\n", self.rank)

    def barrier(self) -> None:
        self.wait(self.comm.Ibarrier)

    @contextlib.contextmanager
    def blocking(self) -> Iterator[MPI.Intracomm]:
        """The communicator, for calls that have no other form, once every rank has arrived."""
        with _setting_up():
            self.barrier()
            yield self.comm

    @contextlib.contextmanager
    def sequence(self) -> Iterator[None]:
        """Several collectives that make one: Ctrl-C between two leaves the ranks out of step."""
        try:
            yield
        except KeyboardInterrupt:
            self._cut_short = True
            raise

    def _refuse(self) -> NoReturn:
        if self._pid != os.getpid():
            raise GdeepError(
                "a forked child cannot use its parent's World; build its Trainer after the fork"
            )
        raise GdeepError(
            "an earlier collective on this World was interrupted or is running in another thread, "
            "so the ranks are out of step; save the model and start the job again"
        )

    def _check_goodbyes(self) -> None:
        MPI.Request.Testsome(self._farewells)
        left = (self._goodbyes != _STILL_HERE) & (self._goodbyes <= self._finished)
        if left.any():
            turn = int(np.count_nonzero(~left[: self.rank]))
            _report_departure(self.job_ranks[left.argmax()], calls.name_call(self._doing), turn)

    def say_goodbye(self) -> None:
        self._goodbyes[self.rank] = self._finished
        mine = self._goodbyes[self.rank : self.rank + 1]
        self._farewells += [self.comm.Isend(mine, rank) for rank in self._others]

    def await_goodbyes(self) -> None:
        """Sleep until the others leave too, however long they work alone."""
        _poll(lambda: MPI.Request.Testall(self._farewells), lambda: None)

    @property
    def interrupted(self) -> bool:
        return self._pending is not None or self._cut_short


@functools.cache  # once, whichever comes first
def _leave(pid: int) -> None:
    if pid != os.getpid():
        return
    with contextlib.suppress(MPI.Exception):  # not every launcher keeps notices
        MPI.Publish_name(_notice(MPI.COMM_WORLD.rank), "left")
    try:
        for channel in _channels:
            channel.say_goodbye()
        for channel in _channels:
            channel.await_goodbyes()
    except KeyboardInterrupt:
        return
    if any(channel.interrupted for channel in _channels):
        abort("", _INTERRUPTED)  # MPI cannot finish with a collective half done


@functools.cache
def watch_exit() -> None:
    """Say goodbye when the interpreter exits, or when the script finalizes MPI itself."""
    with contextlib.suppress(MPI.Exception):  # left by an earlier script of the same job
        MPI.Unpublish_name(_notice(MPI.COMM_WORLD.rank), "left")
    pid = os.getpid()
    atexit.register(_leave, pid)
    # MPI_Finalize begins by deleting the attributes of COMM_SELF.
    MPI.COMM_SELF.Set_attr(MPI.Comm.Create_keyval(delete_fn=lambda *_: _leave(pid)), True)
