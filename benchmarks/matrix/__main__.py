"""Times gdeep beside the fastest peer for each of many jobs, on the CPU.

Contenders take turns, a round each, and the median is shown; for `fit` it is the time of a step.
The share of the peak counts the zeros that gdeep skips, so it can pass 100%. The exit status is 1
if any contender failed, diverged or disagreed with gdeep.

  python -m benchmarks.matrix --json all.json
  python -m benchmarks.matrix --against all.json --only 'fit/r07-*' 'predict/*'
  python -m benchmarks.matrix --json all.json --markdown --chart speed.svg
"""

import argparse
import json
import sys
from collections.abc import Iterator
from contextlib import closing
from importlib.metadata import distributions
from pathlib import Path

import gmat
from benchmarks.contenders import Contender
from benchmarks.driver import matching, positive, scratch_folder
from benchmarks.matrix import report, results
from benchmarks.matrix.arena import Arena
from benchmarks.matrix.cells import cells, contenders, flops
from benchmarks.trial import Cell
from gdeep import datasets

_LIBRARIES = ("numba", "numpy", "jax", "torch", "scikit-learn", "onnxruntime")
_SETTINGS = ("seed", "count", "avx2", "bf16")  # these `--against` takes from its file

Plan = list[tuple[Cell, list[Contender]]]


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
    add("--compiled", action="store_true", help="torch.compile in every cell with a model")
    add("--avx2", action="store_true", help="hold all to AVX2, and leave out ONNX Runtime")
    add("--bf16", action="store_true", help="only train, with all multiplying in bf16")
    add("--rounds", type=positive, default=3, help="of each contender (%(default)s)")
    add("--json", type=Path, metavar="FILE", help="keep the results there, after each cell")
    add("--against", type=Path, metavar="FILE", help="time gdeep alone, on that run's cells")
    add("--chart", type=Path, metavar="FILE.svg", help="draw the --json file, and time nothing")
    add("--markdown", action="store_true", help="print the --json file, and time nothing")
    args = parser.parse_args()
    if (args.chart or args.markdown) and not args.json:
        parser.error("--chart and --markdown need --json, with the file of an earlier run")
    if args.json and args.against and args.json.resolve() == args.against.resolve():
        parser.error("--json and --against must be different files")
    return args


def read(path: Path) -> dict:
    try:
        return json.loads(path.read_text())
    except (OSError, ValueError) as error:
        sys.exit(f"{path} should be the --json file of an earlier run: {error}")


def plan(args: argparse.Namespace) -> Plan:
    found = [
        (cell, contenders(cell, args.compiled, args.bf16)) for cell in cells(args.seed, args.count)
    ]
    names = matching("cell", [cell.name for cell, entered in found if entered], args.only)
    found = [(cell, entered) for cell, entered in found if cell.name in names]
    names = [each.name for _, entered in found for each in entered]
    wanted = matching("contender", names, ["gdeep*", *([] if args.against else args.contenders)])
    if args.avx2:
        wanted -= {"onnxruntime", "onnxruntime-serial"}  # it has no such setting
    return [(cell, [each for each in entered if each.name in wanted]) for cell, entered in found]


def measure(arena: Arena, planned: Plan) -> Iterator[dict]:
    for cell, entered in planned:
        try:
            arena.write_inputs(cell)
        except datasets.DataUnavailableError as error:
            print(f"skipped {cell.name}: {str(error).partition(';')[0]}")
            continue
        yield {"name": cell.name, "flops": flops(cell), "results": arena.run(cell, entered)}


def publish(args: argparse.Namespace) -> None:
    run = read(args.json)
    if args.markdown:
        report.print_markdown(run)
    if args.chart:
        from benchmarks.matrix import chart

        chart.draw(run["cells"], args.chart)


def main() -> int:
    args = parse_arguments()
    if args.chart or args.markdown:
        publish(args)
        return 0
    earlier = read(args.against) if args.against else {"cells": []}
    vars(args).update({name: earlier[name] for name in _SETTINGS if name in earlier})
    earlier_peers = {cell["name"]: results.peers(cell) for cell in earlier["cells"]}
    planned = plan(args)
    if args.list:
        print(*(cell.name for cell, _ in planned), sep="\n")
        return 0

    with scratch_folder() as folder, closing(Arena(folder, args.rounds, args.avx2)) as arena:
        run = {name: getattr(args, name) for name in _SETTINGS} | {
            "cores": gmat.usable_cores(),
            "peak_gflops": earlier.get("peak_gflops") or arena.peak_gflops(),
            "versions": {p.name: p.version for p in distributions() if p.name in _LIBRARIES},
            "cells": [],
        }
        report.print_header(run)
        for cell in measure(arena, planned):
            cell["results"] |= earlier_peers.get(cell["name"], {})
            run["cells"].append(cell)
            report.print_cell(cell, run["peak_gflops"])
            if args.json:
                args.json.write_text(json.dumps(run, indent=1))
    report.print_summary(run)
    return any(map(results.faults, run["cells"]))


if __name__ == "__main__":
    sys.exit(main())
