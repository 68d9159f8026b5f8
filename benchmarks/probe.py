"""Runs a training script until `first-step` or `end`, and notes the clock and the peak memory."""

import os
import resource
import runpy
import sys
import time
from pathlib import Path

import gdeep
from benchmarks.launch import peak_megabytes

ONE_BATCH = 128  # rows; the example's default


def take_reading() -> None:
    peak = peak_megabytes(resource.getrusage(resource.RUSAGE_SELF))
    Path(f"{os.getpid()}.reading").write_text(f"{time.time()} {peak}")


def stop_after_first_step() -> None:
    """Cuts the script's `fit` down to its first batch."""
    fit = gdeep.Trainer.fit

    def fit_one_batch(trainer: gdeep.Trainer, data: gdeep.Dataset, **settings: object) -> None:
        batch = gdeep.Dataset(data.x[:ONE_BATCH], data.y[:ONE_BATCH])
        fit(trainer, batch, **{**settings, "epochs": 1, "validation": None})
        take_reading()
        sys.exit()

    gdeep.Trainer.fit = fit_one_batch


if __name__ == "__main__":
    until, *sys.argv = sys.argv[1:]
    if until == "first-step":
        stop_after_first_step()
    try:
        runpy.run_path(sys.argv[0], run_name="__main__")
    finally:
        if until == "end":
            take_reading()
