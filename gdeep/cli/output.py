"""What the commands print, and where they may write."""

import json
import math
import os
import sys
from collections.abc import Iterable, Mapping
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any

from gdeep.data.wording import flattened
from gdeep.errors import InputError
from gdeep.storage import check_writable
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


def check_outputs(outputs: Iterable[str | None], inputs: Iterable[str | Path]) -> None:
    """Refuse an output that cannot be written, or that is an input or another output."""
    paths = [path for path in outputs if path is not None]
    by_identity = {_identity(path): path for path in paths}
    if len(by_identity) < len(paths):
        raise InputError(f"two of the outputs {', '.join(paths)} are one file; give each its own")
    if any(os.path.exists(os.path.expanduser(path)) for path in paths):
        for source in inputs:
            if output := by_identity.get(_identity(source)):
                raise InputError(
                    f"{output} would overwrite the input {source}; choose another path"
                )
    for path in paths:
        check_writable(path)


def _identity(path: str | Path) -> Any:
    """The same for every name of a file, through hard and symbolic links."""
    real = os.path.realpath(os.path.expanduser(path))
    try:
        status = os.stat(real)
    except OSError:
        return os.path.normcase(real)
    return status.st_dev, status.st_ino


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
