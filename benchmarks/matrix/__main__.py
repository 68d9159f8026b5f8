"""Times gdeep beside the fastest peer for each of many jobs: float32, one rank, on the CPU.

Contenders take turns, a round each, and the median is shown; for `fit` it is the time of a step.
GFLOP/s counts the zeros that gdeep skips, so it can pass the peak. The exit status is 1 if any
contender failed, diverged or disagreed with gdeep.

  python -m benchmarks.matrix --json all.json
  python -m benchmarks.matrix --against all.json --only 'fit/r07-*' 'predict/*'
  python -m benchmarks.matrix --json all.json --chart speed.svg
"""

import argparse
import json
import signal
import sys
import tempfile
from collections.abc import Iterator
from contextlib import closing
from fnmatch import fnmatch
from importlib.metadata import distributions
from pathlib import Path

import gmat
from benchmarks.__main__ import positive
from benchmarks.contenders import Contender
from benchmarks.matrix import report
from benchmarks.matrix.arena import Arena
from benchmarks.matrix.cases import Case, cases
from gdeep.data.datasets import DataUnavailableError

_LIBRARIES = ("numba", "numpy", "jax", "torch", "scikit-learn", "onnxruntime")
_SETTINGS = ("seed", "count", "avx2")  # these `--against` takes from its file


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        f"python -m {__package__}",
        description=__doc__,
        formatter_class=argparse.RawTextHelpFormatter,
    )
    add = parser.add_argument
    add("--seed", type=int, default=0, help="of the random models (%(default)s)")
    add("--count", type=int, default=24, help="of the random models (%(default)s)")
    add("--only", nargs="+", default=["*"], metavar="GLOB", help="cells, such as 'fit/*adam*'")
    add("--list", action="store_true", help="name the cells, and time nothing")
    add("--contenders", nargs="+", default=["*"], metavar="GLOB", help="peers, such as 'jax*'")
    add("--compiled", action="store_true", help="torch.compile beyond the named workloads")
    add("--avx2", action="store_true", help="hold all to AVX2, and leave out ONNX Runtime")
    add("--rounds", type=positive, default=3, help="of each contender (%(default)s)")
    add("--json", type=Path, metavar="FILE", help="keep the results there, after each cell")
    add("--against", type=Path, metavar="FILE", help="time gdeep alone, on that run's cells")
    add("--chart", type=Path, metavar="FILE.svg", help="draw the --json file, and time nothing")
    args = parser.parse_args()
    if args.chart and not args.json:
        parser.error("--chart needs --json, with the file of an earlier run")
    if args.json and args.against and args.json.resolve() == args.against.resolve():
        parser.error("--json and --against must be different files")
    return args


def read(path: Path) -> dict:
    try:
        return json.loads(path.read_text())
    except (OSError, ValueError) as error:
        sys.exit(f"{path} should be the --json file of an earlier run: {error}")


def entrants(case: Case, args: argparse.Namespace) -> list[Contender]:
    patterns = ["gdeep"] if args.against else ["gdeep", *args.contenders]
    return [
        each
        for each in case.contenders(args.compiled)
        if any(fnmatch(each.name, pattern) for pattern in patterns)
        and not (args.avx2 and each.library == "onnxruntime")  # it has no such setting
    ]


def plan(args: argparse.Namespace) -> list[Case]:
    for pattern in args.only:
        if not cases(args.seed, args.count, [pattern]):
            sys.exit(f"no cell matches {pattern!r}; --list names them")
    chosen = cases(args.seed, args.count, args.only)
    names = {each.name for case in chosen for each in case.contenders(args.compiled)}
    for pattern in args.contenders:
        if not any(fnmatch(name, pattern) for name in names):
            sys.exit(f"no contender matches {pattern!r}; choose from {', '.join(sorted(names))}")
    return chosen


def measure(arena: Arena, chosen: list[Case], args: argparse.Namespace) -> Iterator[dict]:
    for case in chosen:
        try:
            arena.write_inputs(case)
        except DataUnavailableError as error:
            print(f"skipped {case.name}: {str(error).partition(';')[0]}")
            continue
        flops = case.workload.step_flops() if case.job in ("fit", "step") else None
        results = arena.run(case, entrants(case, args))
        yield {"name": case.name, "job": case.job, "flops": flops, "results": results}


def main() -> int:
    args = parse_arguments()
    if args.chart:
        report.draw_chart(read(args.json)["cells"], args.chart)
        return 0
    earlier = read(args.against) if args.against else {"cells": []}
    vars(args).update({name: earlier[name] for name in _SETTINGS if name in earlier})
    earlier_peers = {cell["name"]: report.peers(cell) for cell in earlier["cells"]}
    chosen = plan(args)
    if args.list:
        print(*(case.name for case in chosen), sep="\n")
        return 0

    sys.stdout.reconfigure(line_buffering=True)
    # As for Ctrl-C: stopped contenders must be woken to end.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with (
        tempfile.TemporaryDirectory() as folder,
        closing(Arena(Path(folder), args.rounds, args.avx2)) as arena,
    ):
        peak, cells = earlier.get("peak_gflops") or arena.peak_gflops(), []
        run = {name: getattr(args, name) for name in _SETTINGS} | {
            "cores": gmat.usable_cores(),
            "peak_gflops": peak,
            "versions": {p.name: p.version for p in distributions() if p.name in _LIBRARIES},
            "cells": cells,
        }
        print(f"Seed {args.seed}, {run['cores']} cores{', held to AVX2' * args.avx2}")
        report.print_header()
        for cell in measure(arena, chosen, args):
            cell["results"] |= earlier_peers.get(cell["name"], {})
            cells.append(cell)
            report.print_cell(cell, peak)
            for fault in report.faults(cell):
                print(f"    FAULT: {fault}")
            if args.json:
                args.json.write_text(json.dumps(run, indent=1))
    report.print_summary(cells, peak)
    return any(map(report.faults, cells))


if __name__ == "__main__":
    sys.exit(main())
