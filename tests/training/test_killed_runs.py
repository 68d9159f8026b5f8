"""Real processes are signalled and killed, and started again."""

import os
import random
import signal
import subprocess
import sys
import time
from pathlib import Path

import launch
import numpy as np
import pytest
from own_layers import assert_same_weights

SCRIPT = Path(__file__).with_name("resumable.py")
PATH = os.pathsep.join(filter(None, [str(SCRIPT.parents[1]), os.environ.get("PYTHONPATH")]))
ENV = {"PYTHONPATH": PATH}


def start(folder, *arguments):
    folder.mkdir(exist_ok=True)
    command = [sys.executable, *map(str, [SCRIPT, folder, *arguments])]
    return subprocess.Popen(command, env=os.environ | ENV, stdout=subprocess.PIPE, text=True)


def outcome(folder, rank=0):
    with np.load(folder / f"outcome-{rank}.npz") as arrays:
        return list(arrays.values())


@pytest.mark.parametrize("kills", [3, pytest.param(50, marks=pytest.mark.soak)])
def test_sigkill_at_random_moments_loses_nothing(kills, tmp_path):
    """It saves after every step, so many of the kills come in the middle of a save."""
    epochs, moments = 12 * kills, random.Random(0)
    for _ in range(kills):
        with start(tmp_path / "killed", "float32", epochs, 0.001) as process:
            assert process.stdout.readline() == "training\n"
            time.sleep(moments.uniform(0, 0.04))
            process.kill()
        assert process.returncode == -signal.SIGKILL
    trained = {}
    for name in ("killed", "unbroken"):
        job = launch.finish(start(tmp_path / name, "float32", epochs, 0), timeout=200)
        assert job.returncode == 0
        trained[name] = job.stdout.count("training")
    assert 0 < trained["killed"] < trained["unbroken"] == epochs
    assert_same_weights(outcome(tmp_path / "killed"), outcome(tmp_path / "unbroken"))
    assert sorted(os.listdir(tmp_path / "killed")) == ["outcome-0.npz", "run.pkl"]


def test_sigterm_on_one_rank_exits_75_and_another_rank_count_goes_on(tmp_path):
    job = launch.mpirun(3, [SCRIPT, tmp_path, "float64", 3, 0, "SIGTERM", 8], env=ENV)
    assert job.returncode == 75, job.stderr
    assert job.stderr.count("interrupted: stopped by SIGTERM after step 9 and saved") == 1
    job = launch.mpirun(2, [SCRIPT, tmp_path, "float64", 3, 0, "SIGUSR1", 14], env=ENV)
    assert (job.returncode, job.stdout.count("training")) == (0, 2 * 2), job.stderr
    assert launch.finish(start(tmp_path / "alone", "float64", 3, 0)).returncode == 0
    assert_same_weights(outcome(tmp_path), outcome(tmp_path / "alone"), 1e-7)
    assert_same_weights(outcome(tmp_path, 1), outcome(tmp_path))
