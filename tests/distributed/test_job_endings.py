"""However a rank ends, the job ends: with the cause if something went wrong, else with 0."""

import os
import re
import signal
import subprocess
import sys
import textwrap

import pytest
from launch import finish, is_open_mpi, mpirun, start

PRELUDE = """
import os, sys, time
import numpy as np
from gdeep.cli.errors import plain_errors
from gdeep.distributed import world
from gdeep.errors import GdeepError, InputError
rank = int(os.environ.get("PMI_RANK") or os.environ.get("OMPI_COMM_WORLD_RANK", 0))
"""


def run(script, ranks=3):
    return mpirun(ranks, PRELUDE + textwrap.dedent(script), timeout=30)


def alone(script, **env):
    command = [sys.executable, "-c", PRELUDE + textwrap.dedent(script)]
    return subprocess.run(command, capture_output=True, text=True, env={**os.environ, **env})


def error_lines(job):
    assert "Traceback" not in job.stderr
    return [line for line in job.stderr.splitlines() if line.startswith("error: ")]


@pytest.mark.parametrize("before", ["pass", "world().allreduce(1)"])
def test_an_exception_ends_the_job_with_its_traceback_and_rank(before):
    job = run(f"{before}\nif rank == 1: {{}}['lost key']\ntime.sleep(100)")
    assert job.returncode != 0
    assert "rank 1 of 3" in job.stderr and "Traceback" in job.stderr
    assert "KeyError: 'lost key'" in job.stderr


@pytest.mark.parametrize(
    "script",
    [
        "if rank == 1: sys.exit(0)\nworld()",
        "w = world()\nif rank != 1: w.broadcast(1)",
        "w = world()\nfor _ in range(2 if rank == 1 else 3): w.allreduce(np.ones(100_000))",
    ],
    ids=["before the world", "broadcast", "gradients"],
)
def test_a_rank_that_leaves_early_is_named(script):
    job = run(script)
    assert job.returncode != 0
    (line,) = error_lines(job)
    assert line.startswith("error: rank 1 exited")


@pytest.mark.parametrize("ranks", [3, (1, 2)], ids=str)
def test_a_killed_rank_ends_the_job(ranks):
    script = """
        w = world()
        if rank == 1:
            time.sleep(0.01)  # until the others poll for it
            os.kill(os.getpid(), 9)
        w.allreduce(1)
    """
    job = run(script, ranks)
    assert job.returncode != 0
    assert re.findall(r"rank (\d)", job.stderr) == ["1"]
    assert "signal 9" in job.stdout + job.stderr


def test_a_slow_rank_and_rank_0_working_alone_are_no_fault():
    job = run("""
        w = world()
        time.sleep(0.7 * (rank == 1))
        w.allreduce(1)
        if rank == 0:
            time.sleep(1.2)
            print("saved")
    """)
    assert (job.returncode, job.stdout, job.stderr) == (0, "saved\n", "")


def test_a_script_without_collectives_exits_0_even_if_one_rank_imports_gdeep():
    script = (
        "from mpi4py import MPI\nif MPI.COMM_WORLD.rank: import gdeep\nMPI.COMM_WORLD.Barrier()"
    )
    job = mpirun(2, script, timeout=30)
    assert (job.returncode, job.stderr) == (0, "")


def test_children_of_a_rank_are_worlds_of_one(tmp_path):
    script = """
        import multiprocessing, subprocess

        def child():
            sys.exit(40 + world().size)

        if __name__ == "__main__":
            w = world()
            for method in ("fork", "spawn"):
                process = multiprocessing.get_context(method).Process(target=child)
                process.start()
                process.join()
                assert process.exitcode == 41
            code = "import gdeep.distributed as d; exit(40 + d.world().size)"
            assert subprocess.call([sys.executable, "-c", code], close_fds=False) == 41
            if os.fork() == 0:  # runs the parent's exit handlers and its exception hook
                w.allreduce(1)
            assert os.waitstatus_to_exitcode(os.wait()[1]) == 1
            assert w.allreduce(1) == 2
    """
    path = tmp_path / "parent.py"
    path.write_text(PRELUDE + textwrap.dedent(script))
    job = mpirun(2, path)
    assert job.returncode == 0, job.stderr
    assert "a forked child cannot use its parent's World" in job.stderr


def test_a_child_that_imports_gdeep_leaves_its_parent_s_mpi_alone():
    script = """
import subprocess, sys
from mpi4py import MPI
code = "import gdeep.distributed as d; exit(40 + d.world().size)"
assert subprocess.call([sys.executable, "-c", code], close_fds=False) == 41
assert MPI.COMM_WORLD.allreduce(1) == 2
"""
    job = mpirun(2, script, timeout=30)
    assert (job.returncode, job.stderr) == (0, "")


@pytest.mark.parametrize("known", [True, False])
def test_another_library_s_launcher_is_an_error(known):
    if not known:
        variables = {"PMI_SIZE": "4"}
    elif is_open_mpi():
        variables = {"PMI_SIZE": "4", "MPI_LOCALNRANKS": "4"}
    else:
        variables = {"OMPI_COMM_WORLD_SIZE": "4", "PMIX_RANK": "0", "PMIX_NAMESPACE": "job"}
    job = alone("with plain_errors(): world()", **variables)
    assert job.returncode == 1
    assert "launcher does not match the MPI library" in error_lines(job)[0]


def test_a_launcher_without_a_library_is_an_error(tmp_path):
    missing = str(tmp_path / "libmpi.so")
    job = alone("with plain_errors(): world()", PMI_SIZE="2", MPI4PY_LIBMPI=missing)
    assert job.returncode == 1
    assert "no MPI library" in error_lines(job)[0]


def test_plain_errors_alone():
    job = alone("with plain_errors(): raise InputError('no rows')")
    assert (job.returncode, job.stderr) == (1, "error: no rows\n")
    job = alone("with plain_errors(): raise KeyboardInterrupt")
    assert (job.returncode, job.stderr) == (130, "")


@pytest.mark.parametrize(
    ("failing", "line"), [([0, 1, 2], "error: no rows"), ([2], "error: rank 2: no rows")]
)
def test_plain_errors_print_once_on_ranks(failing, line):
    job = run(f"""
        with plain_errors():
            w = world()
            if rank in {failing}:
                raise InputError("no rows")
            w.allreduce(1)
    """)
    assert (job.returncode, error_lines(job)) == (1, [line])


def test_ctrl_c_inside_a_collective_lets_rank_0_save():
    script = """
        import signal
        with plain_errors():
            w = world()
            signal.signal(signal.SIGALRM, signal.default_int_handler)
            signal.setitimer(signal.ITIMER_REAL, 0.2)
            try:
                w.allreduce(1) if rank else time.sleep(100)
            finally:
                if rank == 0:
                    time.sleep(1)
                    print("saved", flush=True)
    """
    job = run(script)
    assert (job.returncode, job.stdout, error_lines(job)) == (130, "saved\n", [])


def test_ctrl_c_at_the_launcher_ends_the_job():
    script = """
        with plain_errors():
            w = world()
            if rank == 0:
                print("running", flush=True)
            while True:
                w.allreduce(np.ones(100_000))
    """
    process = start(2, PRELUDE + textwrap.dedent(script))
    assert process.stdout.readline() == "running\n"
    process.send_signal(signal.SIGINT)
    job = finish(process, timeout=30)
    assert job.returncode != 0 and error_lines(job) == []
