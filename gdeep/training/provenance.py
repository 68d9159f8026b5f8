"""How a model was trained, in ``model.metadata["provenance"]``. It names no person or place."""

import numbers
import sys
from typing import Any

import numpy as np

from gdeep.data import fingerprints
from gdeep.data.dataset import Dataset
from gdeep.distributed import World
from gdeep.layers.sequential import Sequential
from gdeep.version import __version__

_VERSIONS = {"gdeep": __version__, "numpy": np.__version__, "python": sys.version.split()[0]}


def start(
    model: Sequential, world: World, settings: dict[str, Any], data: Dataset | None
) -> dict[str, Any]:
    """A provenance for ``record``. Collective with sharded data; ``step`` has no data set."""
    return {
        "data": None if data is None else _of_data(data, world),
        "settings": {name: value for name, value in settings.items() if name != "seed"},
        "seed": settings["seed"],
        "versions": dict(_VERSIONS),
        "backend": model.weights.backend.name,
        "ranks": world.size,
    }


def record(
    model: Sequential, started: dict[str, Any], steps: int, epochs: int, metrics: dict[str, Any]
) -> None:
    progress = {"steps": steps, "epochs": epochs, "metrics": _numbers_in(metrics)}
    model.metadata["provenance"] = started | progress


def _numbers_in(metrics: dict[Any, Any]) -> dict[str, float]:
    """A callback may have added anything to an epoch's record."""
    return {
        name: value if type(value) is int else float(value)
        for name, value in metrics.items()
        if type(name) is str and isinstance(value, float | numbers.Real)
    }


def _of_data(data: Dataset, world: World) -> dict[str, Any]:
    """From a sample, as all of a large array would cost a short fit a good part of its time."""
    (x, x_rows), (y, y_rows) = fingerprints.of_sample(data.x), fingerprints.of_sample(data.y)
    mine = len(data), 3 * x + y, x_rows, y_rows
    shards = world.allgather(mine) if data.sharded else [mine]
    rows, digest, x_rows, y_rows = map(sum, zip(*shards, strict=True))
    return {
        "rows": rows,
        "shape": list(data.x.shape[1:]),
        "dtype": str(data.x.dtype),
        "fingerprint": fingerprints.text(digest),
        "fingerprinted_rows": {"x": x_rows, "y": y_rows},
    }
