"""What the commands print, and where they may write."""

import json
import math
import sys
from collections.abc import Iterable, Mapping
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any

from gdeep.data.wording import flattened
from gdeep.errors import InputError
from gdeep.training.metrics import Evaluation


def tell(lines: Iterable[str], kind: str = "note") -> None:
    """On stderr, so that stdout holds the result alone."""
    for line in lines:
        print(f"{kind}: {line}", file=sys.stderr, flush=True)


def print_json(result: Any) -> None:
    print(json.dumps(_finite(result), default=str))


def _finite(value: Any) -> Any:
    """JSON has no NaN."""
    if isinstance(value, Mapping):
        return {name: _finite(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [_finite(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def print_facts(facts: Mapping[str, Any]) -> None:
    lines = flattened(facts)
    width = max(map(len, lines), default=0)
    print("\n".join(f"{name:<{width}}  {text}" for name, text in lines.items()), flush=True)


def scores_as_data(evaluation: Evaluation, classes: list[str] | None) -> dict[str, Any]:
    if classes is None:
        return evaluation.scores()
    columns = {n: getattr(evaluation, n).tolist() for n in ("precision", "recall", "f1", "support")}
    by_class = {name: {k: v[i] for k, v in columns.items()} for i, name in enumerate(classes)}
    return {**evaluation.scores(), "classes": by_class, "confusion": evaluation.confusion.tolist()}


def adapter(name: str) -> ModuleType:
    """A module of gdeep that needs an extra."""
    try:
        return import_module(f"gdeep.{name}")
    except ImportError as error:
        raise InputError(str(error)) from None


def report_places(places: Any, source: str) -> list[Any]:
    """Pictures by their place in the folder: a page gets passed on, and paths tell of users."""
    folder = Path(source).expanduser()
    return [Path(p).relative_to(folder).as_posix() if isinstance(p, str) else p for p in places]
