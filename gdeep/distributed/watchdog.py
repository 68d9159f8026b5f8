"""A small process beside each rank, which speaks where the rank cannot.

MPI starts with the interpreter locked and waits for ever for a rank that never comes. And a
launcher that speaks PMI may not name a rank that was killed, or end the others. This file is also
that process's program, so it imports nothing of gdeep.
"""

import contextlib
import os
import select
import signal
import sys

_STARTED, _DISMISSED = b"s", b"d"
_line: int | None = None  # the rank's end of the pipe


def start(rank: int, notice: float, timeout: float, connection: int | None) -> None:
    """`connection` is the rank's line to a PMI launcher. The watchdog keeps it open."""
    import subprocess

    global _line
    watchdog_end, _line = os.pipe()
    arguments = rank, os.getpid(), notice, timeout, -1 if connection is None else connection
    subprocess.run(
        [sys.executable, "-I", "-S", __file__, *map(str, arguments)],
        stdin=watchdog_end,
        stdout=subprocess.DEVNULL,
        pass_fds=[] if connection is None else [connection],
    )
    os.close(watchdog_end)
    os.register_at_fork(after_in_child=_hang_up)


def mpi_has_started() -> None:
    _tell(_STARTED)


def dismiss() -> None:
    """This rank ends as it means to, or has said why."""
    _tell(_DISMISSED)
    _hang_up()


def _tell(news: bytes) -> None:
    try:
        if _line is not None:
            os.write(_line, news)
    except BrokenPipeError:  # it had nothing more to watch
        _hang_up()


def _hang_up() -> None:
    global _line
    if _line is not None:
        os.close(_line)
    _line = None


def _watch(rank: int, pid: int, notice: float, timeout: float, connection: int) -> None:
    def hears_within(seconds: float) -> bool:
        return bool(select.select([0], [], [], seconds)[0])

    def stall(seconds: float) -> str:
        return (
            f"rank {rank} has waited {seconds:.0f} s for MPI to start: another rank has stalled or "
            "exited before `import gdeep`, or its host cannot be reached"
        )

    if not hears_within(notice):
        if rank < 2:  # one of them may be the missing one
            os.write(2, f"warning: {stall(notice)}\n".encode())
        if not hears_within(timeout - notice + rank.bit_length()):  # lower ranks go first
            os.write(2, f"error: {stall(timeout)}\n".encode())
            hears_within(0.1)  # for the launcher to pass that on
            os.kill(pid, signal.SIGKILL)
            return
    while connection >= 0 and (news := os.read(0, 1)) != _DISMISSED:
        if not news:
            _report_death(rank, pid, connection)
            return


def _report_death(rank: int, pid: int, connection: int) -> None:
    try:  # MPICH's launcher has not collected the status, since it has noticed nothing yet
        with open(f"/proc/{pid}/stat") as facts:
            status = os.waitstatus_to_exitcode(int(facts.read().split()[-1]))
    except (OSError, ValueError):
        status = None
    if status is None:
        cause = "was killed or crashed"
    elif status >= 0:
        cause = f"exited with status {status} without leaving MPI, as `os._exit` does"
    else:
        cause = f"was killed by signal {-status} ({signal.strsignal(-status)})"
        cause += "; that often means too little memory" * (-status == signal.SIGKILL)
    while select.select([connection], [], [], 0.3)[0]:
        if not os.read(connection, 4096):  # the launcher is ending the job, for another cause
            return
    os.write(2, f"error: rank {rank} {cause}\n".encode())
    select.select([], [], [], 0.1)
    # Left to itself, srun lets the others wait, and MPICH's launcher may end with status 0.
    code = 128 - status if status and status < 0 else status or 1
    os.write(connection, f"cmd=abort exitcode={code}\n".encode())


# It forks, so as not to be among the children that the script may wait for. It stays in the rank's
# process group, so the launcher ends it without a word when it ends that rank.
if __name__ == "__main__":
    for ignored in (signal.SIGINT, signal.SIGUSR1, signal.SIGUSR2):
        signal.signal(ignored, signal.SIG_IGN)
    if os.fork() == 0:
        rank, pid, notice, timeout, connection = sys.argv[1:]
        with contextlib.suppress(ConnectionError):
            _watch(int(rank), int(pid), float(notice), float(timeout), int(connection))
    os._exit(0)
