"""A private communicator on which no wait lasts for ever.

An operation is all that one collective of a `World` does. Each begins with the same small message,
in which the ranks compare what they are about to do. A rank that exits sends the others a goodbye
holding the number of operations it finished; a rank that is waiting in a later one ends the job.
"""

import atexit
import contextlib
import functools
import math
import os
import sys
import time
from array import array
from collections.abc import Callable, Iterator
from typing import NoReturn

from mpi4py import MPI

from gdeep.distributed import calls, joining, stalls, watchdog
from gdeep.distributed.ending import abort, abort_in_turn
from gdeep.distributed.polling import BRISK, Pace, poll
from gdeep.errors import GdeepError

_WAITING = -1  # a rank's news in a roll call; any other is its goodbye
_INTERRUPTED = 130  # the exit status after Ctrl-C

_channels: list["Channel"] = []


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
        self._timeout = stalls.timeout()
        self.comm = joining.duplicate(comm, self._timeout)
        self.rank, self.size = comm.rank, comm.size
        self.job_ranks = joining.job_ranks(comm)
        self.calls: tuple[str, ...] = ()  # those under way, outermost first
        self.waited = 0.0
        self.is_midway = False  # through an operation; for good, if that was interrupted
        self._pid = os.getpid()
        self._begun = 0
        self._doing: tuple[str, ...] = ()
        self._pending: object = None  # keeps the buffers of an interrupted request alive
        self._header = array("q", [0] * 4)
        self._compare_headers = functools.partial(
            self.comm.Iallreduce, MPI.IN_PLACE, [self._header, MPI.INT64_T], MPI.MAX
        )
        self._roll_call: stalls.RollCall | None = None
        self._answers: dict[int, float] = {}  # when each rank last said that it was waiting
        self._goodbyes: dict[int, int] = {}
        self._sending: list[MPI.Request] = []
        _channels.append(self)
        # A launcher may pass the variable to the ranks of one host alone.
        least, most = self.meet(joining.CALL, round(1000 * self._timeout))
        self._timeout = (most if least == 1000 * stalls.DEFAULT_TIMEOUT else least) / 1000

    def begin(self, what: str, number: int = 0) -> tuple[int, int]:
        """Begin an operation once all ranks have, or end the job if one is at something else.

        Returns the least and the greatest of the ranks' `number`.
        """
        if self.is_midway or self._pid != os.getpid():
            self._refuse()
        self.is_midway = True
        self._begun += 1
        self._doing = (*self.calls, what)
        mark, header = calls.call_fingerprint(self._doing), self._header
        header[0], header[1], header[2], header[3] = mark, -mark, number, -number
        self.wait(self._compare_headers)
        if header[0] != -header[1]:
            self._report_mismatch()
        return -header[3], header[2]

    def end(self) -> None:
        self.is_midway = False

    def meet(self, what: str, number: int = 0) -> tuple[int, int]:
        """An operation with nothing after its beginning."""
        extremes = self.begin(what, number)
        self.end()
        return extremes

    def wait(self, start: Callable[[], MPI.Request], pace: Pace = BRISK) -> None:
        """Run one non-blocking call of an operation."""
        self._pending = start
        self.wait_until(start().Test, pace)
        self._pending = None

    def wait_until(self, done: Callable[[], bool], pace: Pace = BRISK) -> None:
        if not done():
            began, self._roll_call = time.perf_counter(), None
            poll(done, self._tick, pace)
            self.waited += time.perf_counter() - began

    @contextlib.contextmanager
    def blocking(self) -> Iterator[MPI.Intracomm]:
        """The communicator, for calls of an operation that have no non-blocking form."""
        with _setting_up():
            self.wait(self.comm.Ibarrier)
            yield self.comm

    def _refuse(self) -> NoReturn:
        if self._pid != os.getpid():
            raise GdeepError(
                "a forked child cannot use its parent's World; build its Trainer after the fork"
            )
        raise GdeepError(
            "an earlier collective on this World was interrupted or is running in another thread, "
            "so the ranks are out of step; save the model and start the job again"
        )

    def _report_mismatch(self) -> NoReturn:
        mine, error = calls.name_call(self._doing), sys.exception()
        with self.blocking() as comm:
            everyone = comm.allgather(f"{mine}, after {error!r}," if error else mine)
        abort_in_turn(f"error: {calls.mismatch(everyone, self.job_ranks)}\n", self.rank)

    def _tick(self) -> None:
        self._listen()
        call, ranks = calls.name_call(self._doing), self.job_ranks
        if left := [rank for rank, finished in self._goodbyes.items() if finished < self._begun]:
            message = calls.departure(ranks[min(left)], ranks[self.rank], call)
            abort_in_turn(f"error: {message}\n", self.rank - sum(rank < self.rank for rank in left))
        self._roll_call = self._roll_call or stalls.RollCall(
            call, self.rank, ranks, self._timeout, lambda: self._tell(_WAITING), self._has_answered
        )
        self._roll_call.tick()

    def _has_answered(self, rank: int, seconds: float) -> bool:
        return time.monotonic() - self._answers.get(rank, -math.inf) <= seconds

    def _tell(self, news: int) -> None:
        message, others = array("q", [news]), set(range(self.size)) - {self.rank}
        self._sending = [request for request in self._sending if not request.Test()]
        self._sending += [self.comm.Isend(message, rank) for rank in others]

    def _listen(self) -> None:
        news, status = array("q", [0]), MPI.Status()
        while message := self.comm.Improbe(status=status):
            message.Recv(news)
            if news[0] == _WAITING:
                self._answers[status.source] = time.monotonic()
            else:
                self._goodbyes[status.source] = news[0]

    def say_goodbye(self) -> None:
        self._tell(self._begun - self.is_midway)

    def have_all_left(self) -> bool:
        self._listen()
        return len(self._goodbyes) == self.size - 1 and MPI.Request.Testall(self._sending)


@functools.cache  # once, whichever comes first
def _leave(pid: int) -> None:
    if pid != os.getpid():
        return
    joining.post("left")
    try:
        for channel in _channels:
            channel.say_goodbye()
        for channel in _channels:
            poll(channel.have_all_left, lambda: None)  # however long the others work alone
    except KeyboardInterrupt:
        return
    watchdog.dismiss()
    if any(channel.is_midway for channel in _channels):
        abort("", _INTERRUPTED)  # MPI cannot finish with a collective half done


@functools.cache
def watch_exit() -> None:
    """Say goodbye when the interpreter exits, or when the script finalizes MPI itself."""
    joining.withdraw("left")  # posted by an earlier script of the same job
    pid = os.getpid()
    atexit.register(_leave, pid)
    # MPI_Finalize begins by deleting the attributes of COMM_SELF.
    MPI.COMM_SELF.Set_attr(MPI.Comm.Create_keyval(delete_fn=lambda *_: _leave(pid)), True)
