"""What a launcher (mpirun, srun) tells a process through its environment. Needs no MPI."""

import contextlib
import os
import stat
import sys
from collections.abc import Iterator
from pathlib import Path

from gdeep.errors import GdeepError

_SIGNS = ("PMI_SIZE", "PMI_PORT", "OMPI_COMM_WORLD_SIZE", "PMIX_RANK")
# Children inherit a rank's variables; this one tells them that the place is taken.
_OWNER = "GDEEP_RANK_PID"
_PROGRAMS = ("mpirun", "mpiexec", "prterun", "orterun")


def _number(*names: str) -> int | None:
    values = (os.environ.get(name, "") for name in names)
    return next((int(value) for value in values if value.isdigit()), None)


def size() -> int | None:
    """How many ranks were launched, where the launcher says."""
    return _number("OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS")


def rank() -> int:
    return _number("OMPI_COMM_WORLD_RANK", "PMI_RANK", "PMIX_RANK", "PMI_ID") or 0


def rank_on_host() -> int:
    return _number("OMPI_COMM_WORLD_LOCAL_RANK", "MPI_LOCALRANKID", "SLURM_LOCALID") or 0


def ranks_on_host() -> int | None:
    return _number("OMPI_COMM_WORLD_LOCAL_SIZE", "MPI_LOCALNRANKS")


def is_rank() -> bool:
    """Whether this process is one of several launched ranks. A single one has no use for MPI."""
    return is_launched() and size() != 1


def is_launched() -> bool:
    """Whether a launcher started this process, rather than its parent."""
    if not any(name in os.environ for name in _SIGNS):
        return False
    multiprocessing = sys.modules.get("multiprocessing")
    if multiprocessing and multiprocessing.parent_process():
        return False
    owner = _number(_OWNER)
    return not _ancestor_runs_mpi() if owner is None else owner == os.getpid()


def _ancestors() -> Iterator[Path]:
    """Their folders in /proc, nearest first. Ends in an OSError, at once where there is none."""
    process = Path("/proc", str(os.getppid()))
    while True:
        yield process
        process = Path("/proc", (process / "stat").read_text().rpartition(")")[2].split()[1])


def _is_launcher(process: Path) -> bool:
    return (process / "comm").read_text().startswith(_PROGRAMS)


def _ancestor_runs_mpi() -> bool:
    """A rank that uses mpi4py but has not imported gdeep leaves its children no `_OWNER`."""
    with contextlib.suppress(OSError):
        for process in _ancestors():
            variables = (process / "environ").read_bytes()
            if _is_launcher(process) or not any(f"{s}=".encode() in variables for s in _SIGNS):
                break
            if b"/mpi4py/MPI." in (process / "maps").read_bytes():
                return True
    return False


def terminal_columns() -> int | None:
    """The width of the launcher's terminal; None if it has none, or is not on this Linux host.

    A rank's own descriptors mislead: MPICH gives it pipes, and Open MPI a terminal even when the
    output is redirected.
    """
    with contextlib.suppress(OSError):
        if stat.S_ISREG(os.fstat(2).st_mode):  # redirected between the launcher and here
            return None
        device = os.readlink(next(filter(_is_launcher, _ancestors())) / "fd" / "2")
        if device.startswith(("/dev/pts/", "/dev/tty")):
            with open(os.open(device, os.O_WRONLY | os.O_NOCTTY), "wb") as terminal:
                return os.get_terminal_size(terminal.fileno()).columns
    return None


def claim_rank() -> None:
    os.environ[_OWNER] = str(os.getpid())


def is_foreign_to(library: str) -> bool:
    """Whether the MPI library with this version text cannot join the launcher's job.

    Only the two known pairs, which crash or print confusion when MPI starts.
    """
    if "Open MPI" in library:
        return "MPI_LOCALNRANKS" in os.environ and "PMIX_RANK" not in os.environ
    is_plain_mpich = library.startswith("MPICH") and "pmix" not in library.lower()
    return is_plain_mpich and "OMPI_COMM_WORLD_SIZE" in os.environ


def connection() -> int | None:
    """The descriptor of the line to MPICH's launcher, or to `srun --mpi=pmi2`."""
    return _number("PMI_FD")


def check_connection() -> None:
    """Refuse a closed line to MPICH's launcher, on which the library would crash."""
    descriptor = connection()
    try:
        if descriptor is None or stat.S_ISSOCK(os.fstat(descriptor).st_mode):
            return
    except OSError:
        pass
    raise GdeepError(
        f"this process has a launcher's variables, but its connection (PMI_FD={descriptor}) was "
        "closed by the program that started it; let mpirun start python itself, or unset the "
        "PMI_ variables to run alone"
    )
