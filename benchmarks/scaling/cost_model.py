"""A step's time as compute, latency and bandwidth, fitted by least squares."""

import functools
import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from benchmarks.workloads import WORKLOADS


class Run(NamedTuple):
    workload: str
    rows: int  # a rank, a step
    ranks: int  # of one core each
    gigabits: float | None = None  # the rate of the link, where each rank is on its own host


@functools.cache
def gradient_bytes(workload: str) -> int:
    return sum(array.nbytes for array in WORKLOADS[workload].initial_weights())


def terms(run: Run) -> dict[str, float]:
    """How much of each cost a run has."""
    amounts = {f"{run.workload}, a step": 1.0, f"{run.workload}, a row": run.rows}
    # An allreduce by halving and doubling: its rounds, and the bytes that a rank sends.
    rounds = math.log2(run.ranks)
    sent = 2 * (run.ranks - 1) / run.ranks * gradient_bytes(run.workload)
    if run.gigabits:
        at_line_rate = 8 * sent / (run.gigabits * 1e9)
        return {**amounts, "link latency": rounds, "link slowdown": at_line_rate}
    return {**amounts, "host latency": rounds, "host, a byte": sent}


def fit(seconds: Mapping[Run, float]) -> dict[str, float]:
    """The costs, none negative, that give the least relative error."""
    names = list(dict.fromkeys(name for run in seconds for name in terms(run)))
    costs = dict.fromkeys(names, 0.0)
    while True:
        table = np.array([[terms(run).get(n, 0) / t for n in names] for run, t in seconds.items()])
        scales = np.linalg.norm(table, axis=0)
        found = np.linalg.lstsq(table / scales, np.ones(len(table)), rcond=None)[0]
        if found.min() >= 0:
            return costs | dict(zip(names, (found / scales).tolist(), strict=True))
        del names[found.argmin()]


def predict(costs: Mapping[str, float], run: Run) -> float:
    return sum(costs[name] * amount for name, amount in terms(run).items() if amount)
