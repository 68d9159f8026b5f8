"""One rank of one job: times the cases in its argument, and prints the results."""

import json
import sys
import time
from collections.abc import Callable
from statistics import median

import numpy as np

import gdeep
from benchmarks.runners.with_gdeep import build
from benchmarks.workloads import MOMENTUM, WORKLOADS

WARM_EPOCHS, EPOCHS, PAIRED_EPOCHS = 1, 3, 5
ROWS_A_RANK = {"tiny": 60_000, "mlp": 10_000, "cnn": 1_500}  # in an epoch


def timer(digits: gdeep.Dataset, name: str, rows: int, world: gdeep.World) -> Callable[[], float]:
    """A function that trains an epoch on `world`, and returns the seconds a step."""
    workload, steps, batch_size = WORKLOADS[name], ROWS_A_RANK[name] // rows, rows * world.size
    index = np.random.default_rng(0).integers(len(digits), size=steps * batch_size)
    data = gdeep.Dataset(digits.x[index], digits.y[index])
    optimizer = gdeep.Momentum(workload.learning_rate, momentum=MOMENTUM)
    model = build(workload, rescale=True)
    trainer = gdeep.Trainer(model, optimizer, batch_size=batch_size, world=world)

    def epoch() -> float:
        start = time.perf_counter()
        trainer.fit(data, progress=False)
        return max(world.allgather(time.perf_counter() - start)) / steps

    for _ in range(WARM_EPOCHS):
        epoch()
    return epoch


def measure(digits: gdeep.Dataset, name: str, rows: int, is_paired: bool) -> tuple[float, float]:
    """The seconds a step, and if `is_paired` the efficiency against rank 0 training alone.

    A machine's speed drifts between jobs by more than ranks cost, so the two take turns.
    """
    world = gdeep.world()
    together = timer(digits, name, rows, world)
    if not is_paired:
        return median(together() for _ in range(EPOCHS)), 1.0
    alone = timer(digits, name, rows, gdeep.World()) if world.rank == 0 else lambda: None
    pairs = [(world.broadcast(alone()), together()) for _ in range(PAIRED_EPOCHS)]
    return median(step for _, step in pairs), median(lone / step for lone, step in pairs)


if __name__ == "__main__":
    digits, _ = gdeep.datasets.mnist_sample()
    results = [measure(digits, *case) for case in json.loads(sys.argv[1])]
    if gdeep.world().rank == 0:
        print(json.dumps(results))
