"""A cell's model, trainer and data in this process, for a profiler.

model, trainer, data = gdeep_cell("fit/r07-*", seed=0)
trainer.fit(data, progress=False)  # what a round repeats
"""

import tempfile
from pathlib import Path

import gdeep
from benchmarks.inputs import write_pictures
from benchmarks.matrix.cases import cases
from benchmarks.matrix.jobs import Entry


def gdeep_cell(
    pattern: str, seed: int = 0, count: int = 100
) -> tuple[gdeep.Sequential, gdeep.Trainer, gdeep.Dataset]:
    found = [case for case in cases(seed, count, [pattern]) if case.workload]
    if len(found) != 1:
        names = [case.name for case in found]
        raise ValueError(f"{pattern!r} should match one cell with a model but matches {names}")
    workload = found[0].workload
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        if workload.data != "table":
            write_pictures(workload.data, folder / f"{workload.data}.npz")
        runner, _, _ = Entry("gdeep", {}, workload, folder, folder).epoch_runner()
    return runner.model, runner.trainer, runner.data
