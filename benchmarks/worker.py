"""One rank of one contender. It answers the driver's requests, one line of JSON each way."""

import importlib
import json
import socket
import sys
import time
from pathlib import Path

import numpy as np

from benchmarks.runners import Job
from benchmarks.workloads import WORKLOADS


def build_runner(order: dict, folder: Path):
    workload = WORKLOADS[order["workload"]]
    rows = order["steps"] * workload.batch_size
    with np.load(order["data"]) as data:
        # Repeats the rows where there are too few.
        x, y = (data[name].take(np.arange(rows), axis=0, mode="wrap") for name in "xy")
    job = Job(workload, x, y, order["device"], order["rank"], order["ranks"], folder)
    library = importlib.import_module(f"benchmarks.runners.with_{order['library']}")
    return library.Runner(job, **order["options"])


def serve(address: Path) -> None:
    with socket.socket(socket.AF_UNIX) as connection:
        connection.connect(str(address))
        stream = connection.makefile("rw")

        def answer(value: object) -> None:
            print(json.dumps(value), file=stream, flush=True)

        runner = build_runner(json.loads(stream.readline()), address.parent)
        runner.epoch()
        answer(runner.about)
        for line in stream:
            if json.loads(line)["request"] == "loss":
                answer(runner.loss())
            else:
                start = time.perf_counter()
                runner.epoch()
                answer(time.perf_counter() - start)


if __name__ == "__main__":
    serve(Path(sys.argv[1]))
