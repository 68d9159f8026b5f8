"""A cell's model, trainer and data in this process, for a profiler.

model, trainer, data = gdeep_cell("fit/r07-*", seed=0)
trainer.fit(data, progress=False)  # what a round repeats
"""

import tempfile
from fnmatch import fnmatch
from pathlib import Path

import gdeep
from benchmarks.inputs import write_pictures
from benchmarks.jobs import Entry
from benchmarks.matrix.cells import cells


def gdeep_cell(
    pattern: str, seed: int = 0, count: int = 100
) -> tuple[gdeep.Sequential, gdeep.Trainer, gdeep.Dataset]:
    found = [cell for cell in cells(seed, count) if cell.workload and fnmatch(cell.name, pattern)]
    if len(found) != 1:
        names = [cell.name for cell in found]
        raise ValueError(f"{pattern!r} should match one cell with a model but matches {names}")
    workload = found[0].workload
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        if workload.data != "table":
            write_pictures(workload.data, folder)
        runner, _, _ = Entry("gdeep", {}, workload, folder, folder).epoch_runner()
    return runner.model, runner.trainer, runner.data
