"""What the command lines of `benchmarks` and `benchmarks.matrix` share."""

import argparse
import fnmatch
import signal
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError(f"must be at least 1 but is {text}")
    return int(text)


def matching(kind: str, names: list[str], patterns: list[str]) -> set[str]:
    for pattern in patterns:
        if not fnmatch.filter(names, pattern):
            sys.exit(
                f"no {kind} matches {pattern!r}; choose from {', '.join(dict.fromkeys(names))}"
            )
    return {name for pattern in patterns for name in fnmatch.filter(names, pattern)}


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """For a run, in which SIGTERM acts as Ctrl-C does: stopped workers must be woken to end."""
    sys.stdout.reconfigure(line_buffering=True)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with tempfile.TemporaryDirectory() as folder:
        yield Path(folder)
