"""Charts and pictures, as addresses that hold their own data."""

import base64
import io
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from numpy.typing import NDArray
from PIL import Image

from gdeep.training.callbacks import Record

_BLUE, _ORANGE = "#2a62b8", "#d9730d"
_MOST_POINTS = 2000


def curve(history: Sequence[Record], name: str) -> str:
    figure, axes = _chart("epoch", name)
    lines = (name, "training", _BLUE), (f"val_{name}", "validation", _ORANGE)
    for key, label, colour in lines:
        if points := [(record["epoch"], record[key]) for record in history if key in record]:
            marker = "o" if len(points) < 30 else ""
            axes.plot(*np.transpose(points), label=label, color=colour, marker=marker, ms=3)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    axes.legend(frameon=False)
    return _address_of(figure)


def scatter(true: NDArray[Any], predicted: NDArray[Any]) -> str:
    figure, axes = _chart("true", "predicted")
    step = -(-len(true) // _MOST_POINTS)
    axes.plot(true[::step], predicted[::step], "o", color=_BLUE, alpha=0.5, ms=3)
    axes.plot(*[[true.min(), true.max()]] * 2, color="gray", linewidth=1)
    return _address_of(figure)


def picture(pixels: NDArray[Any]) -> str:
    """``pixels`` is (height, width, channels), on any scale."""
    if pixels.dtype != np.uint8:
        levels = pixels.astype(np.float64) - min(float(pixels.min()), 0)
        pixels = (levels * (255 / (levels.max() or 1))).round().astype(np.uint8)
    file = io.BytesIO()
    Image.fromarray(pixels if pixels.shape[2] == 3 else pixels[..., 0]).save(file, "PNG")
    return _address("image/png", file)


def _chart(x_label: str, y_label: str) -> tuple[Figure, Any]:
    figure = Figure(figsize=(4.8, 3), layout="constrained")
    axes = figure.add_subplot(xlabel=x_label, ylabel=y_label)
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(color="#eeeeee")
    return figure, axes


def _address_of(figure: Figure) -> str:
    file = io.BytesIO()
    figure.savefig(file, format="svg", metadata={"Date": None})
    return _address("image/svg+xml", file)


def _address(kind: str, file: io.BytesIO) -> str:
    return f"data:{kind};base64,{base64.b64encode(file.getvalue()).decode()}"
