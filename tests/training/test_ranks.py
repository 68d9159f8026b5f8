"""Two to five real ranks train as one does."""

import os
import pickle
from pathlib import Path

import numpy as np
import pytest
from launch import mpirun

HERE = Path(__file__).parent


def results(ranks, folder):
    path = os.pathsep.join(filter(None, [str(HERE.parent), os.environ.get("PYTHONPATH")]))
    job = mpirun(ranks, [HERE / "rank_cases.py", folder], timeout=240, env={"PYTHONPATH": path})
    assert job.returncode == 0, job.stderr
    return [pickle.loads((folder / f"{ranks}-{rank}.pkl").read_bytes()) for rank in range(ranks)]


@pytest.fixture(scope="module")
def alone(tmp_path_factory):
    return results(1, tmp_path_factory.mktemp("alone"))[0]


@pytest.mark.parametrize("ranks", [2, 3, 4, 5])
def test_ranks_train_as_one(ranks, alone, tmp_path):
    first, *others = results(ranks, tmp_path)
    for name, arrays in alone.items():
        tolerance = 1e-5 if name == "float32" else 1e-9
        for i, expected in enumerate(arrays):
            where = f"{name}, array {i}"
            assert np.isfinite(expected).all(), where
            np.testing.assert_allclose(first[name][i], expected, 0, tolerance, err_msg=where)
            for other in others:
                np.testing.assert_array_equal(other[name][i], first[name][i], err_msg=where)
