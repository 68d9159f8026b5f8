"""The scaling benchmark's fit finds costs that are known."""

import pytest

from benchmarks.scaling.cost_model import Run, fit, predict

BYTES = {
    "tiny": 4 * (785 * 20 + 21 * 20 + 21 * 10),
    "mlp": 4 * (785 * 512 + 513 * 512 + 513 * 10),
}


def test_the_fit_recovers_a_made_up_machine_and_projects_it():
    def compute(name, rows):
        return {"tiny": 1e-5 + 2e-7 * rows, "mlp": 2e-4 + 8e-6 * rows}[name]

    seconds = {}
    for name, nbytes in BYTES.items():
        for rows in (32, 256):
            seconds[Run(name, rows, 1)] = compute(name, rows)
            seconds[Run(name, rows, 2)] = compute(name, rows) + 1e-5 + nbytes / 1e10
            seconds[Run(name, rows, 2, 10)] = compute(name, rows) + 1e-4 + nbytes / 1e9
    expected = compute("mlp", 100) + 10 * 1e-4 + 2 * 1023 / 1024 * BYTES["mlp"] / 5e8
    assert predict(fit(seconds), Run("mlp", 100, 1024, 5)) == pytest.approx(expected)
