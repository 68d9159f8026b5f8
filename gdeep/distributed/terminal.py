"""Whether a rank's stderr ends on a terminal.

A rank's own descriptors mislead: MPICH gives it pipes, and Open MPI a terminal even when the
output is redirected. The launcher's descriptors tell the truth.
"""

import contextlib
import os
import stat
from pathlib import Path

_LAUNCHERS = ("mpirun", "mpiexec", "prterun", "orterun")


def launcher_columns() -> int | None:
    """The width of the launcher's terminal; None if it has none, or is not on this Linux host."""
    with contextlib.suppress(OSError):
        if stat.S_ISREG(os.fstat(2).st_mode):  # redirected between the launcher and here
            return None
        process = Path("/proc", str(os.getppid()))
        while not (process / "comm").read_text().startswith(_LAUNCHERS):
            parent = (process / "stat").read_text().rpartition(")")[2].split()[1]
            process = Path("/proc", parent)
        device = os.readlink(process / "fd" / "2")
        if device.startswith(("/dev/pts/", "/dev/tty")):
            with open(os.open(device, os.O_WRONLY | os.O_NOCTTY), "wb") as terminal:
                return os.get_terminal_size(terminal.fileno()).columns
    return None
