"""Commands that start ranks on this host, or on two hosts made of network namespaces."""

import functools
import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

_HOSTS = str(Path(__file__).with_name("hosts.sh"))
_PATH = os.pathsep.join([str(Path(sys.executable).parent), os.environ.get("PATH", "")])
_UNSHARE = ["unshare", "-Urnmu"]

# Open MPI's flags as variables, which MPICH ignores.
_AS_ROOT = ["OMPI_ALLOW_RUN_AS_ROOT=1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1"]
_CROWDED = [
    "PRTE_MCA_rmaps_default_mapping_policy=:oversubscribe",
    "OMPI_MCA_rmaps_base_oversubscribe=1",
]


@functools.cache
def why_no_hosts() -> str | None:
    """The reason, where this machine does not let us make hosts."""
    try:
        command = [*_UNSHARE, _HOSTS, "start", "1gbit", "true"]
        trial = subprocess.run(command, capture_output=True, text=True, timeout=20)
    except OSError as error:
        return str(error)
    return trial.stderr.strip() if trial.returncode else None


def mpirun() -> str | None:
    """The launcher that `MPIRUN` names, or else the one beside this Python or on the path."""
    return shutil.which(shlex.split(os.environ.get("MPIRUN", "mpirun"))[0], path=_PATH)


@functools.cache
def is_open_mpi() -> bool:
    return "Open MPI" in subprocess.check_output([mpirun(), "--version"], text=True)


def python_on_one_host(ranks: int) -> list[str]:
    return ["env", *_AS_ROOT, *_CROWDED, mpirun(), "-np", str(ranks), sys.executable]


def python_on_two_hosts(layout: tuple[int, int], gigabits: float = 10) -> list[str]:
    """`layout` is the number of ranks on each host, and `gigabits` the link's rate."""
    if is_open_mpi():
        flags = ["--mca", "plm_rsh_agent", _HOSTS, "--mca", "mpi_yield_when_idle", "1"]
    else:
        # Without UCX_TLS, MPICH finds that the hosts share memory and leaves the link idle.
        flags = ["-launcher", "ssh", "-launcher-exec", _HOSTS, "-genv", "UCX_TLS", "tcp,self"]
    path = os.pathsep.join([str(Path(mpirun()).parent), _PATH])
    return [
        *(*_UNSHARE, _HOSTS, "start", f"{gigabits}gbit", "env", f"PATH={path}", *_AS_ROOT),
        *(mpirun(), *flags, "--bind-to", "none", "-np", str(sum(layout))),
        *("--host", "host1:{},host2:{}".format(*layout), sys.executable),
    ]
