"""What a launcher (mpirun, srun) tells a process through its environment. Needs no MPI."""

import os
import stat
import sys

from gdeep.errors import GdeepError

_SIGNS = ("PMI_SIZE", "PMI_PORT", "OMPI_COMM_WORLD_SIZE", "PMIX_RANK")
# Children inherit a rank's variables; this one tells them that the place is taken.
_OWNER = "GDEEP_RANK_PID"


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
    return _number(_OWNER) in (None, os.getpid())


def claim_rank() -> None:
    os.environ[_OWNER] = str(os.getpid())


def check_connection() -> None:
    """Refuse a closed line to MPICH's launcher, on which the library would crash."""
    descriptor = _number("PMI_FD")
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
