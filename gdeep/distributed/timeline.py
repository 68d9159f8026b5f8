"""Each rank's spans of time, and their file, in Chrome's trace format."""

import contextlib
import json
import os
import socket
import time
from collections.abc import Iterator

from gdeep.errors import InputError

MOST_SPANS = 200_000  # of a rank; later ones are dropped, to bound the memory and the file


def _microseconds() -> int:
    """Whole, or a viewer's rounding could make neighbours overlap, and it would drop them."""
    return time.perf_counter_ns() // 1000


class Timeline:
    """Inside a call, the time between its collectives and inner calls is a span "compute"."""

    def __init__(self) -> None:
        self._spans: list[tuple[str, str, int, int]] = []
        self._open: list[str] = []  # their categories
        self._origin = self._last = _microseconds()

    @contextlib.contextmanager
    def span(self, name: str, category: str) -> Iterator[None]:
        start = self._pass_edge()
        is_kept = len(self._spans) < MOST_SPANS
        self._open.append(category)
        try:
            yield
        finally:
            stop = self._pass_edge()
            self._open.pop()
            if is_kept:
                self._spans.append((name, category, start, stop))

    def _pass_edge(self) -> int:
        start, self._last = self._last, _microseconds()
        if self._open[-1:] == ["call"] and len(self._spans) < MOST_SPANS:
            self._spans.append(("compute", "compute", start, self._last))
        return self._last

    def events(self, rank: int) -> str:
        """JSON objects, with commas between them."""
        place = {"pid": rank + 1, "tid": rank + 1}  # Perfetto takes 0 for the idle task
        label = {"name": f"rank {rank} on {socket.gethostname()}"}
        events = [{"ph": "M", "name": "process_name", "args": label, **place}]
        for name, category, start, stop in sorted(self._spans, key=lambda s: (s[2], -s[3])):
            times = {"ts": start - self._origin, "dur": stop - start}
            events.append({"ph": "X", "name": name, "cat": category, **times, **place})
        return ",\n".join(map(json.dumps, events))


class TraceFile:
    """Tries the path at once, so that a bad one costs no training, but leaves it as it was."""

    def __init__(self, path: str | os.PathLike[str], ranks: int) -> None:
        self._ranks = ranks
        with _writing(path):
            self._path = os.path.abspath(os.path.expanduser(path))
            is_new = not os.path.lexists(self._path)
            open(self._path, "a").close()
            if is_new:
                os.remove(self._path)

    def add(self, events: str, rank: int) -> None:
        """Once for each rank, in order."""
        opening = ",\n" if rank else '{"traceEvents": [\n'
        closing = "]}" if rank == self._ranks - 1 else ""
        with _writing(self._path), open(self._path, "a" if rank else "w") as file:
            print(opening, events, closing, file=file)


@contextlib.contextmanager
def _writing(path: object) -> Iterator[None]:
    try:
        yield
    except (OSError, TypeError) as error:
        raise InputError(
            f"cannot write the timeline to {path}: {error}; give another path"
        ) from None
