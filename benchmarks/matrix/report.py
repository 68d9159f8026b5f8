"""The printed results and the chart. A cell is a dict, as in the JSON file."""

from math import isclose, isfinite
from pathlib import Path
from statistics import geometric_mean

from benchmarks.matrix.cases import NAMED

_WORST = 8
_TARGET_ACCURACY = 0.98


def peers(cell: dict) -> dict[str, dict]:
    """Those that finished."""
    results = cell["results"].items()
    return {name: each for name, each in results if name != "gdeep" and "seconds" in each}


def fastest_peer(cell: dict) -> str | None:
    return min(peers(cell), key=lambda name: cell["results"][name]["seconds"], default=None)


def speed(cell: dict) -> float | None:
    """gdeep's, relative to the fastest peer."""
    ours, peer = cell["results"]["gdeep"].get("seconds"), fastest_peer(cell)
    return cell["results"][peer]["seconds"] / ours if ours and peer else None


def print_header() -> None:
    print(f"{'gdeep':>10}  {'fastest peer':20}{'':>10}{'speed':>8}{'GFLOP/s of peak':>18}  cell")


def print_cell(cell: dict, peak: float) -> None:
    ours, peer, ratio = cell["results"]["gdeep"], fastest_peer(cell), speed(cell)
    arithmetic = ""
    if cell["flops"] and "seconds" in ours:
        gflops = cell["flops"] / ours["seconds"] / 1e9
        arithmetic = f"{gflops:.0f}/{peak:.0f} {gflops / peak:4.0%}"
    memory = [
        f"{name} {each['megabytes']:.0f} MB"
        + (f" {each['accuracy']:.2%}" if "accuracy" in each else "")
        for name, each in cell["results"].items()
        if "megabytes" in each
    ]
    print(
        f"{_duration(ours):>10}  {peer or '':20}{_duration(peers(cell)[peer]) if peer else '':>10}"
        f"{f'{ratio:.2f}x' if ratio else '':>8}{arithmetic:>18}  {cell['name']}",
        *memory,
        sep="; ",
    )


def faults(cell: dict) -> list[str]:
    """What makes a time meaningless."""
    found, ours = [], cell["results"]["gdeep"].get("checksum")
    for name, each in cell["results"].items():
        if "failure" in each:
            found.append(f"{name} failed {each['failure'][:300]}")
        elif not isfinite(each.get("loss", 0)):
            found.append(f"{name} diverged")
        elif each.get("accuracy", 1) < _TARGET_ACCURACY:
            found.append(f"{name} missed {_TARGET_ACCURACY:.0%}")
        elif ours is not None and not isclose(each["checksum"], ours, rel_tol=1e-3):
            found.append(f"{name}'s checksum is {each['checksum']:g} but gdeep's {ours:g}")
    return found


def print_summary(cells: list[dict], peak: float) -> None:
    compared = sorted(filter(speed, cells), key=speed)
    if training := [speed(cell) for cell in compared if cell["job"] == "fit"]:
        mean = geometric_mean(training)
        print(f"\nGeometric mean of {len(training)} training cells: {mean:.2f}x")
    if len(compared) > 1:
        behind = sum(speed(cell) < 1 for cell in compared)
        print(f"\ngdeep is behind in {behind} of {len(compared)} cells. The worst:")
        for cell in compared[:_WORST]:
            print_cell(cell, peak)
    if faulty := [cell["name"] for cell in cells if faults(cell)]:
        print(f"\nCells with faults: {', '.join(faulty)}")


def draw_chart(cells: list[dict], path: Path) -> None:
    from matplotlib.figure import Figure

    named = {cell["name"].removeprefix("fit/"): cell for cell in cells if speed(cell)}
    named = {name: cell for name, cell in named.items() if name in NAMED}
    if not named:
        raise SystemExit(f"the chart needs gdeep and a peer in a cell of fit/{{{','.join(NAMED)}}}")
    speeds = [speed(cell) for cell in named.values()]
    labels = [f"{speed(cell):.1f}× {fastest_peer(cell)}" for cell in named.values()]
    figure = Figure(figsize=(7, 1 + 0.35 * len(named)), layout="constrained")
    axes = figure.subplots()
    axes.bar_label(axes.barh(list(named), speeds, 0.6, color="#2b6cb0"), labels, padding=4)
    axes.axvline(1, color="#999999", linestyle="--", linewidth=1)
    axes.set_xlabel("gdeep's training speed, where the fastest peer is 1")
    axes.set_xlim(0, 1.5 * max(1, *speeds))
    axes.invert_yaxis()
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(path)


def _duration(result: dict) -> str:
    if "seconds" not in result:
        return "failed"
    seconds = result["seconds"]
    scale, unit = (1, "s") if seconds >= 1 else (1e3, "ms") if seconds >= 1e-3 else (1e6, "us")
    return f"{seconds * scale:.2f} {unit}"
