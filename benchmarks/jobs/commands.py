"""Whole commands, from launch to exit, with their peak memory. The peers' are in `programs/`."""

import os
import subprocess
import sys
from collections.abc import Callable

import numpy as np

from benchmarks.contenders import Contender
from benchmarks.jobs import Entry, Timed, table
from benchmarks.launch import ROOT, peak_megabytes

_TABLE_RECIPE = "--hidden 256 256 --epochs 20 --batch-size 128 --validation 0.15"


def mnist(entry: Entry) -> Timed:
    program = ["-m", f"benchmarks.programs.mnist_{entry.library}"]
    if entry.library == "gdeep":
        program = [str(ROOT / "examples" / "mlp_mnist.py")]
    return _command(entry, program, lambda printed: {"accuracy": float(printed.split()[-1])})


def train(entry: Entry, rows: int, columns: int) -> Timed:
    header = ",".join([*(f"x{column}" for column in range(columns)), "label"])
    numbers = np.column_stack(table(rows, columns))
    np.savetxt(entry.folder / "table.csv", numbers, "%.6g", ",", header=header, comments="")
    return _on_table(entry, f"train table.csv --out {entry.library}.pkl {_TABLE_RECIPE}")


def predict(entry: Entry, rows: int, columns: int) -> Timed:
    train(entry, rows, columns).call()
    return _on_table(entry, f"predict {entry.library}.pkl table.csv --out out.csv")


def _on_table(entry: Entry, arguments: str) -> Timed:
    module = "gdeep" if entry.library == "gdeep" else f"benchmarks.programs.table_{entry.library}"
    return _command(entry, ["-m", module, *arguments.split()], lambda _: {})


def _command(entry: Entry, arguments: list[str], scores: Callable[[str], dict]) -> Timed:
    peaks, outputs = [], []

    def run() -> None:
        # A peer's tuned allocator is faster but larger, so its untimed first run goes without.
        tuning = Contender(entry.library, entry.library).tuned_environment() if peaks else {}
        with subprocess.Popen(
            [sys.executable, *arguments],
            cwd=entry.folder,
            env=os.environ | tuning | {"GDEEP_DATA": str(entry.inputs)},
            stdout=subprocess.PIPE,
            text=True,
        ) as process:
            outputs.append(process.stdout.read())
            _, status, usage = os.wait4(process.pid, 0)
        if status:
            sys.exit(f"{arguments} ended with status {os.waitstatus_to_exitcode(status)}")
        peaks.append(peak_megabytes(usage))

    return Timed(run, facts=lambda: {"megabytes": min(peaks), **scores(outputs[-1])})
