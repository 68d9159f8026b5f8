"""One rank of one job: times the cases in its argument, and prints their seconds a step."""

import json
import sys
import time
from dataclasses import replace
from pathlib import Path
from statistics import median

import numpy as np

import gdeep
from benchmarks.runners import Job
from benchmarks.runners.with_gdeep import Runner
from benchmarks.workloads import WORKLOADS

EPOCHS = 3
ROWS_A_RANK = {"tiny": 60_000, "mlp": 10_000, "cnn": 1_500}  # in an epoch


def seconds_a_step(digits: gdeep.Dataset, name: str, rows: int) -> float:
    world, steps = gdeep.world(), ROWS_A_RANK[name] // rows
    workload = replace(WORKLOADS[name], batch_size=rows * world.size)
    index = np.random.default_rng(0).integers(len(digits), size=steps * workload.batch_size)
    job = Job(workload, digits.x[index], digits.y[index], "cpu", world.rank, world.size, Path())
    runner, seconds = Runner(job), []
    for _ in range(2):
        runner.epoch()
    for _ in range(EPOCHS):
        start = time.perf_counter()
        runner.epoch()
        seconds.append(max(world.allgather(time.perf_counter() - start)))
    return median(seconds) / steps


if __name__ == "__main__":
    digits, _ = gdeep.datasets.mnist_sample()
    times = [seconds_a_step(digits, *case) for case in json.loads(sys.argv[1])]
    if gdeep.world().rank == 0:
        print(json.dumps(times))
