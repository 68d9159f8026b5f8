"""Whole commands, from launch to exit, with their peak memory."""

import os
import subprocess
import sys

import numpy as np

from benchmarks.contenders import Contender
from benchmarks.launch import ROOT
from benchmarks.matrix.jobs import Entry, Timed, table


def command(entry: Entry, name: str) -> Timed:
    peaks, outputs = [], []

    def run(*arguments: object) -> None:
        # A peer's tuned allocator is faster but larger, so its untimed first run goes without.
        tuning = Contender(entry.library, entry.library).tuned_environment() if peaks else {}
        with subprocess.Popen(
            [sys.executable, *map(str, arguments)],
            cwd=entry.folder,
            env=os.environ | tuning,
            stdout=subprocess.PIPE,
            text=True,
        ) as process:
            outputs.append(process.stdout.read())
            _, status, usage = os.wait4(process.pid, 0)
        if status:
            sys.exit(f"{arguments} ended with status {os.waitstatus_to_exitcode(status)}")
        peaks.append(usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6)

    def facts() -> dict:
        scores = {"accuracy": float(outputs[-1].split()[-1])} if name == "mnist" else {}
        return {"megabytes": min(peaks), **scores}

    if name == "mnist" and entry.library == "gdeep":
        arguments = [ROOT / "examples" / "mlp_mnist.py"]
    elif name == "mnist":
        files = (entry.inputs / "mnist-files").read_text().splitlines()
        arguments = ["-m", f"benchmarks.matrix.recipe.with_{entry.library}", *files]
    else:
        header = ",".join([*(f"x{column}" for column in range(20)), "label"])
        rows = np.column_stack(table(10_000, 20))
        np.savetxt(entry.folder / "table.csv", rows, "%.6g", ",", header=header, comments="")
        arguments = ["-m", "gdeep", "train", "table.csv", "--out", "table.pkl"]
        if name == "predict":
            run(*arguments)
            peaks.clear()
            arguments = ["-m", "gdeep", "predict", "table.pkl", "table.csv", "--out", "out.csv"]
    return Timed(lambda: run(*arguments), facts=facts)
