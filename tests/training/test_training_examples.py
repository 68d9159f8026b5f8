"""The example scripts that train, as users run them."""

import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from launch import mpirun

import gdeep

EXAMPLES = Path(__file__).parents[2] / "examples"


def run(script, *arguments, folder, ranks=None):
    """With no MNIST files, so on the built-in sample."""
    command, env = [EXAMPLES / script, *arguments], {"GDEEP_OFFLINE": "1", "GDEEP_DATA": folder}
    if ranks:
        return mpirun(ranks, command, timeout=200, env=env)
    return subprocess.run(
        [sys.executable, *command], env=os.environ | env, capture_output=True, text=True
    )


def accuracy(job):
    assert job.returncode == 0, job.stderr
    (number,) = re.findall(r"^test accuracy: ([\d.]+)", job.stdout, re.MULTILINE)
    return float(number)


def test_mlp_trains_on_the_sample_says_so_and_saves(tmp_path):
    out = tmp_path / "model.pkl"
    job = run("mlp_mnist.py", "--hidden", "64", "--out", out, folder=tmp_path, ranks=3)
    assert accuracy(job) > 0.88
    first, last = job.stdout.splitlines()
    assert "built-in sample" in first and "built-in sample" in last
    assert job.stderr.count("epoch 5/5") == 1
    test = gdeep.datasets.mnist_sample()[1]
    right = np.mean(gdeep.load(out).classify(test.x) == test.y)
    assert right == pytest.approx(accuracy(job), abs=0.002)


@pytest.mark.parametrize("script", ["cnn_mnist.py", "lenet_adagrad.py"])
def test_convolutional_examples(script, tmp_path):
    job = run(script, "--epochs", "2", "--out", tmp_path / "m.pkl", folder=tmp_path)
    assert accuracy(job) > 0.9
    assert ("precision  recall" in job.stdout) == (script == "lenet_adagrad.py")
    assert gdeep.load(tmp_path / "m.pkl").output_shape == (10,)


def test_custom_layer(tmp_path):
    assert accuracy(run("custom_layer.py", "--out", tmp_path / "m.pkl", folder=tmp_path)) > 0.88


@pytest.mark.parametrize(
    ("arguments", "message", "ranks"),
    [
        (["--batch-size", "0"], "batch_size", None),
        (["--batch-size", "0"], "batch_size", 2),
        (["--epochs", "-1"], "epochs", None),
        (["--hidden", "0"], "Dense units", None),
        (["--out", "missing/model.pkl"], "missing", None),
        (["--out", "same.pkl", "--checkpoint", "./same.pkl"], "one file", 2),
    ],
)
def test_an_error_is_one_line(arguments, message, ranks, tmp_path):
    job = run("mlp_mnist.py", "--out", tmp_path / "m.pkl", *arguments, folder=tmp_path, ranks=ranks)
    assert job.returncode != 0
    assert "Traceback" not in job.stderr
    assert "epoch 1" not in job.stderr
    assert sum(message in line for line in job.stderr.splitlines()) == 1
