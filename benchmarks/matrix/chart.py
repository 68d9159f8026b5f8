"""The README's chart: a dot for every cell, at gdeep's speed over the fastest peer's."""

from pathlib import Path
from statistics import geometric_mean

import matplotlib
from matplotlib.figure import Figure

from benchmarks.matrix import results

_ROWS = {
    "fit, fixed networks": ["fit/[!r]*"],
    "fit, random networks": ["fit/r*"],
    "fit on 2 and 4 ranks": ["ranks/*"],
    "step": ["step/*"],
    "predict, evaluate: 10,000 rows": ["predict/*-10000", "evaluate/*"],
    "predict: 1 row": ["predict/*-1"],
    "gmat.dot, gmat.kernel": ["dot/*", "kernel/*"],
    "save, load": ["save/*", "load/*"],
    "whole commands": ["command/*"],
}
# There is no background, so each colour stands out from both white and black.
_INK, _AHEAD, _BEHIND = "#777f89", "#2f81f7", "#e8590c"
_STYLE = {
    **dict.fromkeys(["text.color", "axes.labelcolor", "xtick.color", "ytick.color"], _INK),
    **{f"axes.spines.{side}": False for side in ("left", "right", "top", "bottom")},
    "xtick.major.size": 0,
    "ytick.major.size": 0,
    "font.sans-serif": ["Helvetica", "Arial", "DejaVu Sans"],
    "svg.fonttype": "none",
    "svg.hashsalt": "gdeep",  # the same results give the same file
}


@matplotlib.rc_context(_STYLE)
def draw(cells: list[dict], path: Path) -> None:
    rows = {name: results.compared(cells, *patterns) for name, patterns in _ROWS.items()}
    rows = {name: list(map(results.speed, row)) for name, row in rows.items() if row}
    if not rows:
        raise SystemExit("the chart needs a cell in which both gdeep and a peer finished")
    figure = Figure(figsize=(7.5, 0.8 + 0.28 * len(rows)), layout="constrained")
    axes = figure.subplots()
    axes.set_xscale("log", base=2)
    axes.axvline(1, color=_INK, linewidth=1.2)
    for place, speeds in enumerate(rows.values()):
        colours = [_AHEAD if speed >= 1 else _BEHIND for speed in speeds]
        axes.scatter(speeds, [place] * len(speeds), 50, colours, alpha=0.85, linewidths=0, zorder=3)
    slowest, fastest = min(map(min, rows.values())), max(map(max, rows.values()))
    axes.set_xlim(min(0.5, slowest) / 1.15, max(2, fastest) * 1.15)
    axes.xaxis.set_major_formatter("{x:g}×")
    axes.set_xlabel("gdeep's speed, where the fastest peer's is 1×. Each dot is one benchmark.")
    axes.set_yticks(range(len(rows)), rows)
    axes.set_ylim(len(rows) - 0.5, -0.5)
    axes.grid(color=_INK, alpha=0.2)
    means = [f"{geometric_mean(speeds):.2f}×" for speeds in rows.values()]
    beside = axes.secondary_yaxis("right")
    beside.set_yticks(range(len(rows)), means)
    beside.spines["right"].set_visible(False)
    axes.set_title("geometric mean", x=1.08, ha="right", fontsize="small")
    figure.savefig(path, transparent=True, metadata={"Date": None, "Creator": None})
