"""The results as text: lines while a run goes on, and Markdown for the performance page."""

from statistics import geometric_mean

from benchmarks.matrix import results

_WORST = 8


def title(run: dict) -> str:
    modes = f"{', held to AVX2' * run['avx2']}{', bf16' * run['bf16']}"
    peak = f"{run['peak_gflops']:.0f} GFLOP/s"
    return f"Seed {run['seed']}{modes}. The {run['cores']} cores peak at {peak} in float32."


def print_header(run: dict) -> None:
    print(title(run))
    _print_line("cell", "gdeep", "fastest peer", "", "ratio", "of peak")


def print_cell(cell: dict, peak: float) -> None:
    name, *columns = _columns(cell, peak)
    _print_line("; ".join([name, *_remarks(cell)]), *columns)
    for fault in results.faults(cell):
        print(f"    FAULT: {fault}".replace("\n", "\n        "))


def print_summary(run: dict) -> None:
    print("", *_totals(run["cells"]), sep="\n")
    if len(compared := results.compared(run["cells"], "*")) > _WORST:
        print("The worst:")
        for cell in compared[:_WORST]:
            print_cell(cell, run["peak_gflops"])


def print_markdown(run: dict) -> None:
    print(title(run), *_totals(run["cells"]), sep="\n", end="\n\n")
    print("| Cell | gdeep | Fastest peer | Its time | Ratio | Of peak |\n" + "| --- " * 6 + "|")
    for cell in run["cells"]:
        name, ours, peer, theirs, ratio, share = _columns(cell, run["peak_gflops"])
        if results.is_floor(cell):
            peer, ratio = f"{peer}, which does only a part of the job", f"({ratio})"
        elif ratio and results.speed(cell) < 1:
            ratio = f"**{ratio}**"
        name = "; ".join([f"`{name}`", *_remarks(cell)])
        print(f"| {name} | {ours} | {peer} | {theirs} | {ratio} | {share} |")


def _print_line(name: str, ours: str, peer: str, theirs: str, ratio: str, share: str) -> None:
    print(f"{ours:>9}  {peer:20}{theirs:>9}{ratio:>8}{share:>9}  {name}")


def _columns(cell: dict, peak: float) -> list[str]:
    peer, speed = results.fastest_peer(cell), results.speed(cell)
    share = results.share_of_peak(cell, peak)
    return [
        cell["name"],
        _duration(cell["results"]["gdeep"]),
        peer or "",
        _duration(cell["results"][peer]) if peer else "",
        f"{speed:.2f}×" if speed else "",
        f"{share:.0%}" if share else "",
    ]


def _remarks(cell: dict) -> list[str]:
    remarks = [
        f"{name} {each['megabytes']:.0f} MB"
        + (f", {each['accuracy']:.2%}" if "accuracy" in each else "")
        for name, each in cell["results"].items()
        if "megabytes" in each
    ]
    gain = results.speed(cell, "gdeep-float32")
    return [*remarks, f"{gain:.2f}× gdeep's float32"] if gain else remarks


def _totals(cells: list[dict]) -> list[str]:
    lines = []
    if training := list(map(results.speed, results.compared(cells, "fit/*"))):
        mean = geometric_mean(training)
        lines.append(f"The geometric mean of the {len(training)} `fit` cells is {mean:.2f}×.")
    if speeds := list(map(results.speed, results.compared(cells, "*"))):
        lines.append(
            f"gdeep is behind in {sum(each < 1 for each in speeds)} of {len(speeds)} cells."
        )
    if faulty := [cell["name"] for cell in cells if results.faults(cell)]:
        lines.append(f"Cells with faults: {', '.join(faulty)}.")
    return lines


def _duration(result: dict) -> str:
    if "seconds" not in result:
        return "failed"
    seconds = float(f"{result['seconds']:.3g}")
    scale, unit = (1, "s") if seconds >= 1 else (1e3, "ms") if seconds >= 1e-3 else (1e6, "µs")
    return f"{seconds * scale:#.3g}".rstrip(".") + f" {unit}"
