"""Times a training step of gdeep beside its peers: float32, MNIST, momentum SGD.

A step's time is one warm epoch, with its shuffle and gathering, divided by its steps. Contenders
take turns, one epoch each a round, and the median is shown. The exit status is 1 if gdeep failed.

One cell: python -m benchmarks --workloads mlp --contenders gdeep jax-scan --ranks 1 --rounds 3
"""

import argparse
import signal
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from fnmatch import fnmatch
from importlib.metadata import distributions
from pathlib import Path

import psutil

from benchmarks.cell import Cell
from benchmarks.contenders import contenders_for
from benchmarks.inputs import write_pictures
from benchmarks.report import print_failure, print_table
from benchmarks.workloads import WORKLOADS

DEFAULTS = {
    "cpu": {"ranks": [1, 2, 4], "rounds": 5, "jobs": 1, "timeout": 300},
    "cuda": {"ranks": [1], "rounds": 3, "jobs": psutil.cpu_count(), "timeout": 90},
}


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError(f"must be at least 1 but is {text}")
    return int(text)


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
    parser.add_argument("--steps", type=positive, help="in an epoch (default: the workload's)")
    parser.add_argument("--logs", type=Path, help="a folder that keeps each contender's output")
    by_device("ranks", "rank counts", nargs="+")
    by_device("rounds", "timed epochs of each contender")
    by_device("jobs", "contenders that warm up at once")
    by_device("timeout", "seconds that a contender may take to warm up, or for a turn")
    parser.set_defaults(**DEFAULTS[parser.parse_args().device])
    return parser.parse_args()


def plan(args: argparse.Namespace, logs: Path) -> list[list[Cell]]:
    """Returns the cells of each table."""
    tables = []
    for ranks in dict.fromkeys(args.ranks):
        for name in dict.fromkeys(args.workloads):
            steps = args.steps or WORKLOADS[name].steps[args.device]
            tables.append(
                [
                    Cell(contender, name, steps, ranks, args.device, args.timeout, logs)
                    for contender in contenders_for(WORKLOADS[name], args.device, ranks)
                ]
            )
    names = {cell.contender.name for table in tables for cell in table}
    chosen = set()
    for pattern in args.contenders:
        matches = {name for name in names if fnmatch(name, pattern)}
        if not matches:
            sys.exit(f"no contender matches {pattern!r}; choose from {', '.join(sorted(names))}")
        chosen |= matches
    tables = [[cell for cell in table if cell.contender.name in chosen] for table in tables]
    return [table for table in tables if table]


def run(tables: list[list[Cell]], data: Path, args: argparse.Namespace) -> None:
    """Warms up the cells of all these tables, then times and prints them."""
    cells = [cell for table in tables for cell in table]
    # The longest compiles go first, so that the rest fit in beside them.
    cells.sort(key=lambda cell: not cell.contender.options.get("compiled"))
    pool = ThreadPoolExecutor(args.jobs)
    try:
        list(pool.map(lambda cell: cell.warm_up(data), cells))
        for table in tables:
            for _ in range(args.rounds):
                for cell in table:
                    # An epoch on a GPU lasts milliseconds, in which waking up would show.
                    cell.time_epoch(lead_in=args.device == "cuda")
        list(pool.map(Cell.measure_loss, cells))
    finally:
        pool.shutdown(cancel_futures=True)
        with ThreadPoolExecutor(len(cells)) as closers:
            list(closers.map(Cell.close, cells))
    for cell in cells:
        if cell.failure:
            print_failure(cell)
    for table in tables:
        print_table(table)


def main() -> int:
    args = parse_arguments()
    sys.stdout.reconfigure(line_buffering=True)
    # As for Ctrl-C: stopped contenders must be woken to end.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with tempfile.TemporaryDirectory() as folder:
        logs = args.logs or Path(folder)
        logs.mkdir(parents=True, exist_ok=True)
        tables = plan(args, logs)
        data = Path(folder, "digits.npz")
        what = write_pictures("mnist", data)
        print(f"Data: {what}. Median of {args.rounds} rounds on {args.device}.")
        # Compiling takes most of a run on a GPU, so there all tables do it together.
        for together in [tables] if args.device == "cuda" else [[table] for table in tables]:
            run(together, data, args)

    cells = [cell for table in tables for cell in table]
    about = dict.fromkeys(cell.about for cell in cells if cell.about)
    under_gdeep = {
        f"{package.name} {package.version}"
        for package in distributions()
        if package.name.startswith("cupy" if args.device == "cuda" else "numba")
    }
    print(f"\n{psutil.cpu_count()} cores", *about, *under_gdeep, sep="; ")
    return any(cell.failure for cell in cells if cell.contender.library == "gdeep")


if __name__ == "__main__":
    sys.exit(main())
