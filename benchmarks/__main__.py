"""Times a training step of gdeep beside its peers: float32, MNIST, momentum SGD.

A step's time is one warm epoch, with its shuffle and gathering, divided by its steps. Contenders
take turns, one epoch each a round, and the median is shown. The exit status is 1 if gdeep failed.

One cell: python -m benchmarks --workloads mlp --contenders gdeep jax-scan --ranks 1 --rounds 3
"""

import argparse
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from importlib.metadata import distributions
from pathlib import Path

import psutil

from benchmarks.contenders import contenders_for, in_bf16
from benchmarks.driver import matching, positive, scratch_folder
from benchmarks.inputs import write_pictures
from benchmarks.jobs.models import fit
from benchmarks.process import Worker
from benchmarks.report import print_failure, print_table
from benchmarks.trial import Cell, Trial
from benchmarks.workloads import WORKLOADS

DEFAULTS = {
    "cpu": {"ranks": [1, 2, 4], "rounds": 5, "jobs": 1, "timeout": 300},
    "cuda": {"ranks": [1], "rounds": 3, "jobs": psutil.cpu_count(), "timeout": 90},
}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        "python -m benchmarks", description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )

    def by_device(name: str, meaning: str, **settings: object) -> None:
        defaults = ", ".join(f"{device}: {values[name]}" for device, values in DEFAULTS.items())
        parser.add_argument(f"--{name}", type=positive, help=f"{meaning} ({defaults})", **settings)

    parser.add_argument("--device", choices=DEFAULTS, default="cpu")
    parser.add_argument("--workloads", nargs="+", choices=WORKLOADS, default=list(WORKLOADS))
    parser.add_argument("--contenders", nargs="+", default=["*"], help="names, or such as 'jax*'")
    parser.add_argument("--bf16", action="store_true", help="all multiply in bf16")
    parser.add_argument("--steps", type=positive, help="in an epoch (default: the workload's)")
    parser.add_argument("--logs", type=Path, help="a folder that keeps each contender's output")
    by_device("ranks", "rank counts", nargs="+")
    by_device("rounds", "timed epochs of each contender")
    by_device("jobs", "contenders that warm up at once")
    by_device("timeout", "seconds that a contender may take to warm up, or for a turn")
    parser.set_defaults(**DEFAULTS[parser.parse_args().device])
    return parser.parse_args()


def plan(args: argparse.Namespace, logs: Path) -> list[list[Trial]]:
    """Returns the trials of each table. Each has a worker of its own."""

    def table(name: str, ranks: int) -> Iterator[Trial]:
        steps = args.steps or WORKLOADS[name].steps[args.device]
        workload = replace(WORKLOADS[name], steps={args.device: steps})
        cell = Cell(name, fit, workload, ranks=ranks, device=args.device)
        contenders = contenders_for(workload, args.device, ranks)
        for each in in_bf16(contenders) if args.bf16 else contenders:
            log = logs / f"{name}-{ranks}-{each.name}.log"
            yield Trial(cell, each, Worker(ranks, each.tuned_environment(), args.timeout, log))

    names, counts = dict.fromkeys(args.workloads), dict.fromkeys(args.ranks)
    tables = [list(table(name, ranks)) for ranks in counts for name in names]
    entered = [trial.contender.name for table in tables for trial in table]
    chosen = matching("contender", entered, args.contenders)
    tables = [[trial for trial in table if trial.contender.name in chosen] for table in tables]
    return [table for table in tables if table]


def run(tables: list[list[Trial]], inputs: Path, args: argparse.Namespace) -> None:
    """Warms up the trials of all these tables, then times and prints them."""
    trials = [trial for table in tables for trial in table]
    # The longest compiles go first, so that the rest fit in beside them.
    trials.sort(key=lambda trial: not trial.contender.options.get("compiled"))
    pool = ThreadPoolExecutor(args.jobs)
    try:
        list(pool.map(lambda trial: trial.set_up(inputs), trials))
        for table in tables:
            for _ in range(args.rounds):
                for trial in table:
                    trial.time_round()
        list(pool.map(Trial.finish, trials))
    finally:
        pool.shutdown(cancel_futures=True)
        with ThreadPoolExecutor(len(trials)) as closers:
            list(closers.map(lambda trial: trial.worker.close(), trials))
    for trial in trials:
        if "failure" in trial.result:
            print_failure(trial)
    for table in tables:
        print_table(table)


def main() -> int:
    args = parse_arguments()
    with scratch_folder() as folder:
        logs = args.logs or folder
        logs.mkdir(parents=True, exist_ok=True)
        tables = plan(args, logs)
        what = write_pictures("mnist", folder)
        print(f"Data: {what}. Median of {args.rounds} rounds on {args.device}.")
        # Compiling takes most of a run on a GPU, so there all tables do it together.
        for together in [tables] if args.device == "cuda" else [[table] for table in tables]:
            run(together, folder, args)

    trials = [trial for table in tables for trial in table]
    about = dict.fromkeys(trial.result["about"] for trial in trials if "about" in trial.result)
    under_gdeep = {
        f"{package.name} {package.version}"
        for package in distributions()
        if package.name.startswith("cupy" if args.device == "cuda" else "numba")
    }
    print(f"\n{psutil.cpu_count()} cores", *about, *under_gdeep, sep="; ")
    return any("failure" in trial.result for trial in trials if trial.contender.library == "gdeep")


if __name__ == "__main__":
    sys.exit(main())
