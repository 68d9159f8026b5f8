"""Run a script on real ranks, under the `mpirun` on the path or the one that `MPIRUN` names."""

import os
import re
import subprocess

import pytest

from benchmarks.scaling import launchers

is_open_mpi = launchers.is_open_mpi


def _python_on(ranks):
    if not launchers.mpirun():
        pytest.skip("no mpirun")
    if isinstance(ranks, int):
        return launchers.python_on_one_host(ranks)
    if reason := launchers.why_no_hosts():
        pytest.skip(f"cannot make two hosts of network namespaces: {reason}")
    return launchers.python_on_two_hosts(ranks)


def start(ranks, script_or_args, env=None, **popen):
    """Start `mpirun` and return the process; see `mpirun` for the arguments."""
    if isinstance(script_or_args, str):
        is_file = script_or_args.endswith(".py") and "\n" not in script_or_args
        script_or_args = [script_or_args] if is_file else ["-c", script_or_args]
    elif isinstance(script_or_args, os.PathLike):
        script_or_args = [script_or_args]
    command = [*_python_on(ranks), *script_or_args]
    streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen(
        [str(word) for word in command],
        env={**os.environ, **(env or {})},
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
    # Open MPI's note on a harmless race of its own, when it starts a host's daemon.
    stderr = stderr and re.sub(r".* plm:ssh: Warning: setpgid.*\n", "", stderr)
    return subprocess.CompletedProcess(process.args, process.returncode, stdout, stderr)


def mpirun(ranks, script_or_args, timeout=60, env=None, **popen):
    """Run Python on `ranks` ranks and return a `CompletedProcess` with text output.

    A pair for `ranks` is the number on each of two hosts.
    `script_or_args` is a script's path, Python source, or a list of arguments for `python`.
    `env` adds to the environment; other keywords, such as `cwd`, go to `Popen`.
    """
    return finish(start(ranks, script_or_args, env, **popen), timeout)
