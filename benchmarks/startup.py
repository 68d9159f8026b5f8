"""Measures examples/mlp_mnist.py: the time to its first step, and its peak memory a rank."""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from benchmarks.launch import ROOT, environment, python_command


def run_example(until: str, ranks: int, cache: str) -> tuple[float, float]:
    """Returns the seconds from its launch, and the peak megabytes of its largest rank."""
    with tempfile.TemporaryDirectory() as folder:
        example = ROOT / "examples" / "mlp_mnist.py"
        command = [*python_command(ranks), "-m", "benchmarks.probe", until, example]
        start = time.time()
        result = subprocess.run(
            command,
            cwd=folder,
            env=environment(GMAT_CACHE=cache),
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=600,
        )
        readings = [path.read_text().split() for path in Path(folder).glob("*.reading")]
    if result.returncode or len(readings) != ranks:
        sys.exit(f"the example failed:\n{result.stdout}{result.stderr}")
    end, peak = (max(map(float, column)) for column in zip(*readings, strict=True))
    return end - start, peak


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.startup", description=__doc__)
    parser.add_argument("--ranks", nargs="+", type=int, default=[1, 4], help="of the whole runs")
    args = parser.parse_args()

    def show(what: str, *runs: tuple[float, float]) -> None:
        seconds, peaks = zip(*runs, strict=True)
        print(f"  {what:34}{median(seconds):7.2f} s{max(peaks):7.0f} MB a rank", flush=True)

    print("\nexamples/mlp_mnist.py, from its launch")
    with tempfile.TemporaryDirectory() as cache:
        show("first step, cold kernel cache", run_example("first-step", 1, cache))
        show(
            "first step, warm (median of 5)",
            *(run_example("first-step", 1, cache) for _ in range(5)),
        )
        for ranks in args.ranks:
            run_example("end", ranks, cache)  # which compiles the other kernels
            show(
                f"whole run, warm, {ranks} rank{'s' * (ranks > 1)}",
                run_example("end", ranks, cache),
            )


if __name__ == "__main__":
    main()
