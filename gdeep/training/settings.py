"""Settings as short text that is the same in every process, to be compared and recorded."""

import dataclasses
import os
from typing import Any

import numpy as np

from gdeep.data import fingerprints
from gdeep.layers.basic import Residual
from gdeep.layers.description import describe_layer
from gdeep.layers.network import walk
from gdeep.layers.normalization import Standardize
from gdeep.layers.sequential import Sequential
from gdeep.training.step import Recipe

_LONGEST = 120  # characters of one value


def of_recipe(recipe: Recipe) -> dict[str, Any]:
    return {
        "optimizer": describe(recipe.optimizer),
        "loss": describe(recipe.loss),
        "seed": recipe.seed,
        "clip_norm": recipe.clip_norm,
        "piece_size": recipe.piece_size,
        "precision": recipe.precision,
    }


def of_model(model: Sequential) -> dict[str, str]:
    """The architecture, by part. ``Standardize`` is the same before and after it is fitted."""
    parts = {"input": f"{model.dtype.name} {model.input_shape}"}
    for node in walk(model.network.nodes):
        is_bare = isinstance(node.layer, Standardize | Residual)
        fields = {} if is_bare else describe_layer(node.layer)["settings"]
        parts[f"layer {'.'.join(map(str, node.place))}"] = _call(node.layer, fields)
    return parts


def describe(value: Any, leave_out: str = "", depth: int = 0) -> str:
    """Anything but plain data and dataclasses is known by its name alone."""
    if value is None or isinstance(value, int | float | np.generic):
        return repr(value.item() if isinstance(value, np.generic) else value)
    if depth > 20:
        return "..."
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        names = [f.name for f in dataclasses.fields(value) if f.init and f.name != leave_out]
        return _call(value, {name: getattr(value, name) for name in names}, depth)
    if isinstance(value, np.ndarray) and value.dtype.kind in "biuf":
        return f"#{fingerprints.of_arrays([value])}"
    if isinstance(value, str):
        return digest(value) if os.sep in value else shortened(repr(value))  # no path is recorded
    if isinstance(value, dict | list | tuple):
        items = value.items() if isinstance(value, dict) else value
        return shortened(f"({', '.join(describe(item, depth=depth + 1) for item in items)})")
    return str(getattr(value, "__name__", type(value).__name__))


def _call(owner: Any, fields: dict[str, Any], depth: int = 0) -> str:
    pairs = (f"{name}={describe(value, depth=depth + 1)}" for name, value in fields.items())
    return f"{type(owner).__name__}({', '.join(pairs)})"


def digest(text: str) -> str:
    data = np.frombuffer(text.encode(errors="replace"), np.uint8)
    return f"#{fingerprints.of_arrays([data])}"


def shortened(text: str, longest: int = _LONGEST) -> str:
    return text if len(text) <= longest else f"{text[: longest - 20]}...{digest(text)}"
