"""The printed results of `python -m benchmarks`."""

from benchmarks.trial import Trial

# Guessing scores ln 10 = 2.30, and the untrained networks a little worse.
UNTRAINED_LOSS = 2.0


def print_failure(trial: Trial) -> None:
    cause, *last_words = trial.result["failure"].splitlines()
    print(f"\n{trial.contender.name} on {trial.cell.name} failed {cause}")
    for line in last_words:
        print(f"    {line[:200]}")


def print_table(trials: list[Trial]) -> None:
    """Takes the contenders of one cell."""
    cell = trials[0].cell
    print(
        f"\n{cell.name}: {cell.workload.steps[cell.device]} steps of"
        f" {cell.workload.batch_size} rows, {cell.ranks} rank{'s' * (cell.ranks > 1)}\n"
        f"  {'':26}{'us/step':>9}{'spread':>7}{'/gdeep':>8}{'loss':>8}{'warm-up':>8}"
    )
    results = {trial.contender.name: trial.result for trial in trials}
    times = {name: result["seconds"] for name, result in results.items() if "seconds" in result}
    for name, result in results.items():
        if name not in times:
            print(f"  {name:26}{'failed':>9}")
            continue
        spread = (max(result["rounds"]) - min(result["rounds"])) / times[name]
        ratio = f"{times[name] / times['gdeep']:.2f}" if "gdeep" in times else ""
        remark = "" if result["loss"] < UNTRAINED_LOSS else "  NOT TRAINED"
        print(
            f"  {name:26}{times[name] * 1e6:9,.1f}{spread:7.0%}{ratio:>8}{result['loss']:8.4f}"
            f"{result['set_up_seconds']:6.0f} s{remark}"
        )
    peers = [trial.contender.name for trial in trials if trial.contender.library != "gdeep"]
    finished = [name for name in peers if name in times]
    if finished and "gdeep" in times:
        fastest = min(finished, key=times.__getitem__)
        caveat = "" if len(finished) == len(peers) else " that finished"
        ratio = times[fastest] / times["gdeep"]
        print(f"  gdeep runs at {ratio:.2f}x the speed of the fastest peer{caveat}, {fastest}")
