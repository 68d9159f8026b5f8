"""Joining the job that a launcher started, and the default world."""

import atexit
import contextlib
import functools
import importlib
import os
import sys
import traceback
import warnings
from types import TracebackType
from typing import TYPE_CHECKING

from gdeep.distributed import cores, launcher, stalls, watchdog
from gdeep.distributed.collectives import World
from gdeep.distributed.ending import abort_in_turn, delay_library_aborts
from gdeep.errors import GdeepError, InputError

if TYPE_CHECKING:
    from mpi4py import MPI

_joined_pid: int | None = None


def join_launcher() -> None:
    """Under a launcher, start MPI and see to it that no rank can strand the others."""
    if not launcher.is_rank():
        return
    launcher.claim_rank()
    cores.share_by_launcher()
    # `world` raises this again. Until then the script may only predict, which needs no MPI.
    with contextlib.suppress(GdeepError):
        _start_mpi()


def world() -> World:
    """All launched ranks, or this process alone. The first call is collective."""
    return _world_of(os.getpid())


def end_job(message: str) -> None:
    """Print `error: message`, once if several ranks have it, and end all ranks.

    Returns without printing where this process is not one of several ranks.
    """
    if _joined_pid == os.getpid():
        rank = launcher.rank()
        place = f"rank {rank}: " if rank and not message.startswith("rank ") else ""
        abort_in_turn(f"error: {place}{message}\n", rank)


@functools.cache
def _world_of(pid: int) -> World:
    """Cached by process, so that a forked child is a world of one."""
    if not launcher.is_rank():
        return World()
    everyone = World(_start_mpi())
    cores.share_by_affinity(everyone)
    return everyone


def _load_mpi() -> None:
    """Load the library without starting it, unless the script already has."""
    if "mpi4py.MPI" in sys.modules:
        return
    launcher.check_connection()
    try:
        import mpi4py

        mpi4py.rc.initialize = False
        mpi4py.rc.finalize = False  # it would do so in a forked child too, and end the job
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "suspicious MPI")  # a mismatch, reported below
            importlib.import_module("mpi4py.MPI")
    except (ImportError, RuntimeError) as error:
        raise GdeepError(
            "a launcher started this process, but no MPI library could be loaded "
            f"({str(error).splitlines()[0]}); load the cluster's MPI, or pip install 'gdeep[mpich]'"
        ) from error


@functools.cache
def _start_mpi() -> "MPI.Intracomm":
    global _joined_pid
    _load_mpi()
    from mpi4py import MPI

    if not MPI.Is_initialized() and not launcher.is_foreign_to(MPI.Get_library_version()):
        _start_watchdog()
        MPI.Init_thread()
        watchdog.mpi_has_started()
        atexit.register(_finalize, os.getpid())
    launched = launcher.size()
    if not MPI.Is_initialized() or (MPI.COMM_WORLD.size == 1 and (launched or launcher.rank())):
        raise GdeepError(
            f"the launcher does not match the MPI library: it started {launched or 'several'} "
            f"ranks, but {MPI.get_vendor()[0]} cannot join them into one job; use the mpirun that "
            "came with that library"
        )
    from gdeep.distributed.channel import watch_exit

    _start_watchdog()  # if the script started MPI itself
    watchdog.mpi_has_started()
    watch_exit()
    delay_library_aborts()
    _joined_pid = os.getpid()
    _abort_on_exception(MPI.COMM_WORLD.rank, MPI.COMM_WORLD.size)
    return MPI.COMM_WORLD


@functools.cache
def _start_watchdog() -> None:
    if os.name == "posix":
        timeout = stalls.DEFAULT_TIMEOUT
        with contextlib.suppress(InputError):  # `world` raises it, once MPI can end the job
            timeout = stalls.timeout()
        watchdog.start(launcher.rank(), stalls.notice(timeout), timeout, launcher.connection())
        atexit.register(watchdog.dismiss)


def _finalize(pid: int) -> None:
    from mpi4py import MPI

    if pid == os.getpid() and not MPI.Is_finalized():
        MPI.Finalize()


def _abort_on_exception(rank: int, size: int) -> None:
    previous = sys.excepthook

    def hook(kind: type[BaseException], error: BaseException, trace: TracebackType | None) -> None:
        # After Ctrl-C the ranks leave one by one, so that one of them may still save the model.
        if _joined_pid != os.getpid() or isinstance(error, KeyboardInterrupt):
            previous(kind, error, trace)
            return
        lines = traceback.format_exception(kind, error, trace)
        report = f"rank {rank} of {size} failed, which ends the job:\n{''.join(lines)}"
        abort_in_turn(report, rank)  # often all ranks have it

    sys.excepthook = hook
