"""One rank of one contender. It answers the driver's requests, one line of JSON each way."""

import importlib
import json
import socket
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

from benchmarks.runners import Job, repeated
from benchmarks.workloads import WORKLOADS


def build_runner(order: dict, folder: Path):
    workload = WORKLOADS[order["workload"]]
    rows = order["steps"] * workload.batch_size
    with np.load(order["data"]) as data:
        x, y = (repeated(data[name], rows) for name in "xy")
    job = Job(workload, x, y, order["device"], order["rank"], order["ranks"], folder)
    library = importlib.import_module(f"benchmarks.runners.with_{order['library']}")
    return library.Runner(job, **order["options"])


def train(requests: Iterator[dict], folder: Path) -> Iterator[object]:
    runner = build_runner(next(requests), folder)
    runner.epoch()
    yield runner.about
    for request in requests:
        if request["request"] == "loss":
            yield runner.loss()
        else:
            start = time.perf_counter()
            runner.epoch()
            yield time.perf_counter() - start


def serve(answers: Callable[[Iterator[dict], Path], Iterator[object]]) -> None:
    """`answers` gets the requests and a scratch folder, and yields an answer to each."""
    address = Path(sys.argv[1])
    with socket.socket(socket.AF_UNIX) as connection:
        connection.connect(str(address))
        stream = connection.makefile("rw")
        for answer in answers(map(json.loads, stream), address.parent):
            print(json.dumps(answer), file=stream, flush=True)


if __name__ == "__main__":
    serve(train)
