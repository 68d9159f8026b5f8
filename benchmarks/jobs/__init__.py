"""What is timed. A job sets one library up, and returns the call that a round repeats."""

import importlib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from benchmarks.runners import Job
from benchmarks.workloads import Workload


@dataclass(frozen=True)
class Entry:
    """One rank of one contender in one cell."""

    library: str
    options: dict
    workload: Workload | None
    inputs: Path  # holds what `benchmarks.inputs` wrote
    folder: Path  # for the job's own files
    device: str = "cpu"
    rank: int = 0
    ranks: int = 1

    @property
    def steps(self) -> int:
        """In an epoch."""
        return self.workload.steps[self.device]

    def runner(self, rows: int) -> tuple:
        """Returns the runner, and the rows and labels as it is given them."""
        if self.workload.data == "table":
            x, y = table(rows, *self.workload.input_shape)
        else:
            with np.load(self.inputs / f"{self.workload.data}.npz") as data:
                x, y = (data[name].take(np.arange(rows), axis=0, mode="wrap") for name in "xy")
        job = Job(self.workload, x, y, self.device, self.rank, self.ranks, self.folder)
        module = importlib.import_module(f"benchmarks.runners.with_{self.library}")
        runner = module.Runner(job, **self.options)
        return runner, x if self.library == "gdeep" else job.scaled_x(), y

    def epoch_runner(self) -> tuple:
        return self.runner(self.steps * self.workload.batch_size)


@dataclass(frozen=True)
class Timed:
    call: Callable[[], object]
    steps: int = 1  # in a call
    facts: Callable[[], dict] = dict  # asked for last; all must agree on a `checksum`


def table(rows: int, columns: int) -> tuple[np.ndarray, np.ndarray]:
    """Standardised numbers, with ten classes that can be learnt."""
    rng = np.random.default_rng(0)
    x = rng.standard_normal((rows, columns), np.float32)
    return x, (x[:, :10] + rng.standard_normal((rows, 10))).argmax(axis=1)


def checked(call: Callable[[], object]) -> Timed:
    return Timed(call, facts=lambda: {"checksum": float(np.abs(np.asarray(call())).mean())})
