"""`World`: the ranks that train together, and what they can do together."""

import contextlib
import os
import pickle
import sys
import time
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

from gdeep.distributed import calls
from gdeep.distributed.gradients import Gradients, PrivateGradients
from gdeep.distributed.timeline import Timeline, TraceFile
from gdeep.distributed.waiting import Waiting, report
from gdeep.errors import GdeepError, InputError
from gmat.backends import Backend

if TYPE_CHECKING:
    from mpi4py import MPI

    from gdeep.distributed.transport import Transport

T = TypeVar("T")
_NOTHING = contextlib.nullcontext()
_SUMMABLE = frozenset(map(np.dtype, (np.float32, np.float64, np.int64)))


class World:
    """The ranks of an mpi4py communicator; without one, this process alone.

    Creating one and all its methods are collective: every rank makes the same calls in the same
    order. Its messages never mix with the user's own on the same communicator.
    """

    def __init__(self, comm: "MPI.Intracomm | None" = None) -> None:
        self.rank, self.size = 0, 1
        self._transport: Transport | None = None
        self._shared_error: GdeepError | None = None
        self._timeline: Timeline | None = None
        if comm is None:
            return
        mpi = sys.modules.get("mpi4py.MPI")
        if mpi is None or not isinstance(comm, mpi.Comm) or not comm or comm.Is_inter():
            came = "MPI.COMM_NULL" if mpi and comm == mpi.COMM_NULL else type(comm).__name__
            raise InputError(
                f"World needs an mpi4py intracommunicator that includes this rank but got {came}; "
                "pass one such as MPI.COMM_WORLD, or use gdeep.world()"
            )
        self.rank, self.size = comm.rank, comm.size
        if self.size > 1:
            from gdeep.distributed import transport

            self._transport = transport.Transport.of(comm)

    def __repr__(self) -> str:
        return f"World(rank={self.rank}, size={self.size})"

    def allreduce(self, value: Any) -> Any:
        """The sum over ranks of a number or an array, as a new one.

        Booleans and integers are summed as int64, float16 as float32.
        """
        array = np.asarray(value)
        if array.dtype.kind not in "biuf":
            raise InputError(
                f"allreduce needs a real number or an array of them but got {array.dtype}; "
                "use allgather for other objects"
            )
        if array.dtype.kind == "f":
            total = array.astype(np.float32 if array.itemsize <= 4 else np.float64, order="C")
        else:
            total = array.astype(np.int64, order="C")
        if total.ndim == 0 and not isinstance(value, np.ndarray | np.generic):
            # One rank's 0 must meet another's 0.5, and whole numbers must stay exact.
            return sum(self._gather("allreduce", value))
        self.allreduce_in_place(total)
        return total if isinstance(value, np.ndarray) else total[()]

    def allreduce_in_place(self, array: NDArray[Any]) -> None:
        """Replace `array` by its sum over ranks: the same bits on every rank and in every run."""
        if not (isinstance(array, np.ndarray) and array.dtype in _SUMMABLE and array.flags.carray):
            raise InputError(
                "allreduce_in_place needs a writable, contiguous NumPy array of float32, float64 "
                f"or int64 but got {_describe(array)}; use allreduce, which makes a copy"
            )
        if self._transport:
            with self._span("allreduce"):
                self._transport.sum_in_place(array.reshape(-1))

    def broadcast(self, obj: T, root: int = 0) -> T:
        """Rank `root`'s object, which must be picklable, on every rank."""
        if not isinstance(root, int | np.integer) or not 0 <= root < self.size:
            raise InputError(f"broadcast needs a root from 0 to {self.size - 1} but got {root!r}")
        mine = obj if self.rank == root else None
        return cast(T, self._gather(f"broadcast from {root}", mine)[root])

    def allgather(self, obj: T) -> list[T]:
        """Every rank's object, which must be picklable, in rank order."""
        return self._gather("allgather", obj)

    def _gather(self, what: str, obj: T) -> list[T]:
        if not self._transport:
            return [obj]
        with self._span(what):
            payloads = self._transport.exchange(what, pickle.dumps(obj, pickle.HIGHEST_PROTOCOL))
        return [obj if rank == self.rank else pickle.loads(p) for rank, p in enumerate(payloads)]

    def barrier(self) -> None:
        """Return once every rank is here."""
        if self._transport:
            self._meet("barrier")

    def _meet(self, what: str, number: int = 0) -> tuple[int, int]:
        assert self._transport
        with self._span(what):
            return self._transport.channel.meet(what, number)

    def call(
        self, name: str, agree: Mapping[str, Any] | None = None
    ) -> contextlib.AbstractContextManager[None]:
        """A block that every rank must enter under the same `name`, or the job ends.

        `agree` maps the names of things to small values that pickle and compare with `==`. If one
        differs between ranks, all of them raise an `InputError` that shows it.
        """
        return (
            self._call(self._transport, name, agree)
            if self._transport
            else self._span(name, "call")
        )

    @contextlib.contextmanager
    def _call(
        self, transport: "Transport", name: str, agree: Mapping[str, Any] | None
    ) -> Iterator[None]:
        channel = transport.channel
        with self._span(f"wait for {name}"):
            least, most = channel.meet(name, calls.fingerprint(pickle.dumps(agree)) if agree else 0)
        outer = channel.calls
        channel.calls = (*outer, name)
        try:
            # Equal values may pickle differently, so only the values themselves can tell.
            if least != most and (
                message := calls.disagreement(name, self.allgather(agree or {}), self._job_ranks)
            ):
                self._shared_error = InputError(message)
                raise self._shared_error
            with self._span(name, "call"):
                yield
        finally:
            channel.calls = outer

    def gradients(self, backend: Backend, size: int, dtype: np.dtype[Any]) -> Gradients:
        """Room for a step's gradients, wherever they are summed fastest."""
        if not self._transport:
            return PrivateGradients(backend.zeros(size, dtype), None)
        # The ranks may have different backends.
        is_on_device = any(self.allgather(backend.is_device_array(backend.empty(1, dtype))))
        if is_on_device or not (site := self._transport.site(size * dtype.itemsize)):
            return PrivateGradients(backend.zeros(size, dtype), self.allreduce_in_place)
        from gdeep.distributed.buckets import BucketedGradients

        return BucketedGradients(site, self._transport.channel, self._span, size, dtype)

    @contextlib.contextmanager
    def timeline(self, path: str | os.PathLike[str]) -> Iterator[None]:
        """Record the block on every rank. If it ends well, rank 0 writes a Chrome trace."""
        with self.together():
            if self._timeline:
                raise InputError("this World is recording a timeline already; open only one")
            file = None if self.rank else TraceFile(path, self.size)
        self._timeline = timeline = Timeline()  # all ranks have just met, so the clocks agree
        try:
            yield
        finally:
            self._timeline = None
        mine = timeline.events(self._job_ranks[self.rank])
        for rank in range(self.size):  # one at a time, to bound the memory
            events = self.broadcast(mine, rank)
            with self.together():
                if file:
                    file.add(events, rank)

    @property
    def _job_ranks(self) -> list[int]:
        """As the launcher numbers them, which is how messages name them."""
        return self._transport.channel.job_ranks if self._transport else [0]

    def _span(
        self, name: str, category: str = "collective"
    ) -> contextlib.AbstractContextManager[None]:
        return self._timeline.span(name, category) if self._timeline else _NOTHING

    def waiting(self) -> Waiting:
        """A reading for `waiting_report`. Local to this rank."""
        return Waiting(
            time.perf_counter(), self._transport.channel.waited if self._transport else 0
        )

    def waiting_report(self, before: Waiting) -> str | None:
        """A line on the share of the time since `before` that went to waiting; None if alone."""
        if not self._transport:
            return None
        now = self.waiting()
        spans = self.allgather(Waiting(now.elapsed - before.elapsed, now.waited - before.waited))
        return report(spans, self._job_ranks)

    @contextlib.contextmanager
    def together(self) -> Iterator[None]:
        """If the block raises a `GdeepError` on any rank, every rank raises it.

        The block may hold another `together`, but no other collective after a line that can fail.
        """
        if not self._transport:
            yield
            return
        mine = None
        try:
            yield
        except GdeepError as error:
            if error is self._shared_error:  # an inner block has told everyone already
                raise
            mine = error
        _, has_failed = self._meet("together", mine is not None)
        if has_failed:
            self._shared_error = self._agree_on(mine)
            if self._shared_error is mine:
                raise mine
            raise self._shared_error from mine

    def _agree_on(self, mine: GdeepError | None) -> GdeepError:
        """The error of the lowest rank that has one."""
        reports = self.allgather(None if mine is None else (_own_class(mine), str(mine)))
        rank, (kind, message) = next((i, report) for i, report in enumerate(reports) if report)
        if mine is not None and reports.count((kind, message)) == self.size:
            return mine
        return kind(f"rank {self._job_ranks[rank]}: {message}")


def _own_class(error: GdeepError) -> type[GdeepError]:
    """The nearest of gdeep's classes: a user's subclass may not pickle or take a message."""
    return next(c for c in type(error).__mro__ if c.__module__ in ("gdeep.errors", "gmat.errors"))


def _describe(array: object) -> str:
    if not isinstance(array, np.ndarray):
        return type(array).__name__
    if array.dtype not in _SUMMABLE:
        return str(array.dtype)
    return "a strided or unaligned view" if array.flags.writeable else "a read-only array"
