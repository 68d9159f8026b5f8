"""One rank of one or more contenders. It answers requests, with a line of JSON each way."""

import gc
import json
import pkgutil
import socket
import sys
import time
from pathlib import Path

from benchmarks.jobs import Entry, Timed
from benchmarks.workloads import Workload


def set_up(job: str, settings: list, workload: dict | None, inputs: str, **entry: object) -> Timed:
    if workload:
        layers, shape = tuple(map(tuple, workload["layers"])), tuple(workload["input_shape"])
        workload = Workload(**workload | {"layers": layers, "input_shape": shape})
    function = pkgutil.resolve_name(job)
    timed = function(Entry(workload=workload, inputs=Path(inputs), **entry), *settings)
    timed.call()  # compiles
    return timed


def time_round(timed: Timed, least_seconds: float) -> float:
    """Returns the seconds a step. A quick contender repeats its call to fill the round."""
    calls, start = 0, time.perf_counter()
    while True:
        timed.call()
        calls, elapsed = calls + 1, time.perf_counter() - start
        if elapsed >= least_seconds:
            return elapsed / calls / timed.steps


def answer(held: dict[str, Timed], folder: Path, request: str, name: str, **details) -> object:
    if request == "set-up":
        if details["options"].get("compiled") and "torch" in sys.modules and not held:
            sys.modules["torch"].compiler.reset()  # it compiles a function only so many times
        held[name] = set_up(folder=folder, **details)
        return None
    if request == "round":
        return time_round(held[name], details["least_seconds"])
    facts = held.pop(name).facts()
    gc.collect()
    return facts


if __name__ == "__main__":
    address, held = Path(sys.argv[1]), {}
    with socket.socket(socket.AF_UNIX) as connection:
        connection.connect(str(address))
        stream = connection.makefile("rw")
        for line in stream:
            result = answer(held, address.parent, **json.loads(line))
            print(json.dumps(result), file=stream, flush=True)
