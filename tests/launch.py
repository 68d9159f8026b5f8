"""Run a script on real ranks, under MPICH or Open MPI."""

import functools
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

# Open MPI's flags as variables, which MPICH ignores.
_OPEN_MPI = {
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "PRTE_MCA_rmaps_default_mapping_policy": ":oversubscribe",
    "OMPI_MCA_rmaps_base_oversubscribe": "1",
}


def find_mpirun():
    search = os.pathsep.join([str(Path(sys.executable).parent), os.environ.get("PATH", "")])
    return shutil.which("mpirun", path=search) or pytest.skip("no mpirun")


@functools.cache
def is_open_mpi():
    return "Open MPI" in subprocess.check_output([find_mpirun(), "--version"], text=True)


def start(ranks, script_or_args, env=None, **popen):
    """Start `mpirun` and return the process; see `mpirun` for the arguments."""
    if isinstance(script_or_args, str):
        is_file = script_or_args.endswith(".py") and "\n" not in script_or_args
        script_or_args = [script_or_args] if is_file else ["-c", script_or_args]
    elif isinstance(script_or_args, os.PathLike):
        script_or_args = [script_or_args]
    command = [find_mpirun(), "-np", ranks, sys.executable, *script_or_args]
    streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen(
        [str(word) for word in command],
        env={**os.environ, **_OPEN_MPI, **(env or {})},
        text=True,
        **{**streams, **popen},
    )


def finish(process, timeout=60):
    """Wait for a job from `start`. One that hangs is ended, and fails the test."""
    try:
        stdout, stderr = process.communicate(timeout=timeout)
    except subprocess.TimeoutExpired:
        process.terminate()  # the launcher takes its ranks with it
        try:
            stdout, stderr = process.communicate(timeout=10)
        finally:
            process.kill()
        pytest.fail(f"the job still ran after {timeout} s\n{stdout}\n{stderr}")
    return subprocess.CompletedProcess(process.args, process.returncode, stdout, stderr)


def mpirun(ranks, script_or_args, timeout=60, env=None, **popen):
    """Run Python on `ranks` ranks and return a `CompletedProcess` with text output.

    `script_or_args` is a script's path, Python source, or a list of arguments for `python`.
    `env` adds to the environment; other keywords, such as `cwd`, go to `Popen`.
    """
    return finish(start(ranks, script_or_args, env, **popen), timeout)
