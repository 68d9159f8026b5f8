"""Ending the whole job from one rank."""

import contextlib
import ctypes
import math
import os
import sys
import time
from typing import NoReturn

from gdeep.distributed import watchdog

_HEAD_START = 1.0  # seconds that rank 0 gets to report a failure that others may share
_FORWARDING = 0.1  # seconds for the launcher to pass a message on before it kills the job
_LAUNCHER_HEAD_START = 2  # seconds, in which it may report a dead rank


def silence_stderr() -> None:
    with open(os.devnull, "wb") as nowhere:
        os.dup2(nowhere.fileno(), 2)


def say(message: str) -> None:
    """In one write, so that the lines of different ranks do not mix."""
    os.write(2, message.encode(errors="backslashreplace"))


def delay_library_aborts(seconds: int = _LAUNCHER_HEAD_START) -> None:
    """Open MPI aborts a rank whose TCP peer has died, and its launcher names only the first rank
    that it hears of. So the survivor must wait for news of the dead one to get there.

    This is the parameter `opal_abort_delay`, which the environment could set only before MPI
    starts, and then for `abort` too.
    """
    from mpi4py import MPI

    with contextlib.suppress(ValueError):  # another library
        ctypes.c_int.in_dll(ctypes.CDLL(MPI.__file__), "opal_abort_delay").value = seconds


def abort(message: str, status: int = 1) -> NoReturn:
    """Print `message` and end every rank."""
    from mpi4py import MPI

    try:
        for stream in (sys.stdout, sys.stderr):
            with contextlib.suppress(OSError, ValueError):
                stream.flush()
        say(message)
        watchdog.dismiss()
        delay_library_aborts(0)
        time.sleep(_FORWARDING)
        silence_stderr()  # the library's own notice of the abort would only bury the cause
    finally:
        if not MPI.Is_finalized():
            MPI.COMM_WORLD.Abort(status)
        os._exit(status)


def abort_in_turn(message: str, turn: int) -> NoReturn:
    """Like `abort`, for a failure that other ranks may have met too.

    Lower turns go first and end the job while the others wait, so the message appears once.
    """
    try:
        with contextlib.suppress(OSError, ValueError):
            sys.stdout.flush()
        if turn:
            time.sleep(_HEAD_START + 4 * _FORWARDING * math.log2(turn))
    finally:
        abort(message)
