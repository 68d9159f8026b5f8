"""Times one-core ranks on one host and on two, fits a cost model, and projects to 1,024 ranks.

Every rank has the same number of rows, so efficiency is one rank's step time over the job's, in
alternate epochs. Jobs take turns, one run each a round, and the median is shown. MPIRUN names
another launcher.
"""

import argparse
import json
import subprocess
import sys
from collections import defaultdict
from statistics import mean, median

from benchmarks.launch import environment
from benchmarks.scaling import launchers
from benchmarks.scaling.cost_model import Run, fit, predict
from benchmarks.workloads import WORKLOADS

NAMES = ("tiny", "mlp", "cnn")
GIGABITS, HELD_OUT_GIGABITS = 10, 5
PROJECTED_RANKS = (2, 16, 128, 1024)


def usual(name: str, ranks: int, gigabits: float | None = None) -> Run:
    """With the workload's own batch on each rank. The model is fitted to none of these."""
    return Run(name, WORKLOADS[name].batch_size, ranks, gigabits)


def is_usual(run: Run) -> bool:
    return run.rows == WORKLOADS[run.workload].batch_size


def plan() -> list[list[Run]]:
    """The runs of each job."""
    places = [(1, None), (2, None)]
    if reason := launchers.why_no_hosts():
        print(f"Leaving out two hosts, which cannot be made here: {reason}")
    else:
        places += [(2, GIGABITS), (2, HELD_OUT_GIGABITS)]
    jobs = [[usual(name, *place) for name in NAMES] for place in places]
    for job in jobs[:3]:
        job += [run._replace(rows=rows) for run in job for rows in (run.rows // 2, run.rows * 2)]
    return jobs


def measure(job: list[Run]) -> list[tuple[float, float]]:
    """Each run's seconds a step, and the efficiency of the usual ones."""
    ranks, gigabits = job[0].ranks, job[0].gigabits
    if gigabits:
        python = launchers.python_on_two_hosts((1, 1), gigabits)
    else:
        python = launchers.python_on_one_host(ranks) if ranks > 1 else [sys.executable]
    cases = json.dumps([(run.workload, run.rows, ranks > 1 and is_usual(run)) for run in job])
    output = subprocess.check_output(
        [*python, "-m", "benchmarks.scaling.worker", cases],
        env=environment(OMP_NUM_THREADS="1"),
        stdin=subprocess.DEVNULL,
    )
    return json.loads(output.splitlines()[-1])


def print_runs(
    rounds: dict[Run, list[float]], efficiencies: dict[Run, list[float]], costs: dict[str, float]
) -> None:
    print(f"\n{'Held-out runs':36}{'us/step':>9}{'spread':>8}{'efficiency':>12}{'model':>8}")
    errors = []
    for run in sorted(filter(is_usual, rounds), key=lambda run: NAMES.index(run.workload)):
        seconds = median(rounds[run])
        errors.append(predict(costs, run) / seconds - 1)
        place = f"2 hosts at {run.gigabits} Gbit/s" if run.gigabits else "2 ranks on 1 host"
        print(
            f"  {run.workload:6}{place if run.ranks > 1 else '1 rank':28}{seconds * 1e6:9,.0f}"
            f"{(max(rounds[run]) - min(rounds[run])) / seconds:8.0%}"
            f"{median(efficiencies[run]):12.0%}{errors[-1]:+8.0%}"
        )
    sizes = [abs(error) for error in errors]
    print(f"The model's error on these: {mean(sizes):.0%} on average, {max(sizes):.0%} at most")


def print_costs(costs: dict[str, float]) -> None:
    print("\nThe model, fitted to runs with half and twice those rows")
    for name in NAMES:
        fixed, per_row = (1e6 * costs[f"{name}, a {unit}"] for unit in ("step", "row"))
        print(f"  {name:6}compute {fixed:,.0f} us + {per_row:.2f} us a row")
    per_megabyte = costs["host, a byte"] * 1e12
    print(f"  host  latency {costs['host latency'] * 1e6:.0f} us, {per_megabyte:.0f} us a MB")
    if "link latency" in costs:
        rate = GIGABITS / costs["link slowdown"]
        print(f"  link  latency {costs['link latency'] * 1e6:.0f} us, {rate:.1f} Gbit/s")


def print_projection(costs: dict[str, float]) -> None:
    print(f"\nPROJECTION, not measured: efficiency with one rank a host at {GIGABITS} Gbit/s")
    print(f"  {'ranks':22}", *(f"{ranks:>6,}" for ranks in PROJECTED_RANKS))
    for name in NAMES[1:]:
        for rows in (WORKLOADS[name].batch_size, 8 * WORKLOADS[name].batch_size):
            alone = predict(costs, Run(name, rows, 1))
            times = (predict(costs, Run(name, rows, n, GIGABITS)) for n in PROJECTED_RANKS)
            print(f"  {name}, {rows:5,} rows a rank", *(f"{alone / t:6.0%}" for t in times))


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.scaling", description=__doc__)
    parser.add_argument("--rounds", type=int, choices=range(1, 100), metavar="N", default=5)
    count = parser.parse_args().rounds
    if not launchers.mpirun():
        sys.exit("no mpirun was found; install the mpich extra, or name a launcher in MPIRUN")
    jobs, rounds, efficiencies = plan(), defaultdict(list), defaultdict(list)
    for number in range(count):
        print(f"Round {number + 1} of {count}", flush=True)
        for job in jobs:
            for run, (seconds, efficiency) in zip(job, measure(job), strict=True):
                rounds[run].append(seconds)
                efficiencies[run].append(efficiency)
    costs = fit({run: median(rounds[run]) for run in rounds if not is_usual(run)})
    print_runs(rounds, efficiencies, costs)
    print_costs(costs)
    if "link latency" in costs:
        print_projection(costs)


if __name__ == "__main__":
    main()
