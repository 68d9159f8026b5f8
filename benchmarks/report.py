"""The printed results."""

from statistics import median

from benchmarks.cell import Cell
from benchmarks.workloads import WORKLOADS

# Guessing scores ln 10 = 2.30, and the untrained networks a little worse.
UNTRAINED_LOSS = 2.0


def print_failure(cell: Cell) -> None:
    print(f"\n{cell.contender.name} on {cell.workload} failed {cell.failure}")
    for line in cell.log.read_text(errors="replace").strip().splitlines()[-4:]:
        print(f"    {line[:200]}")


def print_table(cells: list[Cell]) -> None:
    """Takes the contenders of one workload at one rank count."""
    first = cells[0]
    print(
        f"\n{first.workload}: {first.steps} steps of {WORKLOADS[first.workload].batch_size} rows,"
        f" {first.ranks} rank{'s' * (first.ranks > 1)}\n"
        f"  {'':26}{'us/step':>9}{'spread':>7}{'/gdeep':>8}{'loss':>8}{'warm-up':>8}"
    )
    times = {cell.contender.name: median(cell.step_seconds) for cell in cells if not cell.failure}
    for cell in cells:
        name = cell.contender.name
        if cell.failure:
            print(f"  {name:26}{'failed':>9}")
            continue
        spread = (max(cell.step_seconds) - min(cell.step_seconds)) / times[name]
        ratio = f"{times[name] / times['gdeep']:.2f}" if "gdeep" in times else ""
        print(
            f"  {name:26}{times[name] * 1e6:9,.1f}{spread:7.0%}{ratio:>8}{cell.loss:8.4f}"
            f"{cell.warm_up_seconds:6.0f} s{'' if cell.loss < UNTRAINED_LOSS else '  NOT TRAINED'}"
        )
    peers = [cell for cell in cells if cell.contender.library != "gdeep"]
    finished = [cell.contender.name for cell in peers if not cell.failure]
    if finished and "gdeep" in times:
        fastest = min(finished, key=times.__getitem__)
        caveat = "" if len(finished) == len(peers) else " that finished"
        ratio = times[fastest] / times["gdeep"]
        print(f"  gdeep runs at {ratio:.2f}x the speed of the fastest peer{caveat}, {fastest}")
