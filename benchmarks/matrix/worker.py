"""One library's process. It holds that library's contenders in the current cell."""

import gc
import sys
import time
from collections.abc import Iterator
from pathlib import Path

from benchmarks.matrix import jobs
from benchmarks.matrix.architectures import ROUND_SECONDS
from benchmarks.matrix.commands import command
from benchmarks.worker import serve
from benchmarks.workloads import Workload


def set_up(order: dict, folder: Path) -> jobs.Timed:
    if workload := order["workload"]:
        layers, shape = tuple(map(tuple, workload["layers"])), tuple(workload["input_shape"])
        workload = Workload(**workload | {"layers": layers, "input_shape": shape})
    entry = jobs.Entry(order["library"], order["options"], workload, Path(order["inputs"]), folder)
    job = command if order["job"] == "command" else getattr(jobs, order["job"])
    timed = job(entry, *order["settings"])
    timed.call()  # compiles
    return timed


def time_round(timed: jobs.Timed) -> float:
    """Returns the seconds a step. A quick contender repeats its call to fill the round."""
    calls, elapsed, start = 0, 0.0, time.perf_counter()
    while elapsed < 0.75 * ROUND_SECONDS:
        timed.call()
        calls, elapsed = calls + 1, time.perf_counter() - start
    return elapsed / calls / timed.steps


def answers(requests: Iterator[dict], folder: Path) -> Iterator[object]:
    held: dict[str, jobs.Timed] = {}
    for request in requests:
        name = request["contender"]
        if request["request"] == "set-up":
            if request["options"].get("compiled") and "torch" in sys.modules and not held:
                sys.modules["torch"].compiler.reset()  # it compiles a function only so many times
            held[name] = set_up(request, folder)
            yield None
        elif request["request"] == "round":
            yield time_round(held[name])
        else:
            facts = held.pop(name).facts()
            gc.collect()
            yield facts


if __name__ == "__main__":
    serve(answers)
