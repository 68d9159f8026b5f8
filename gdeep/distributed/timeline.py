"""One rank's spans of time, as Chrome trace events, which Perfetto opens."""

import contextlib
import json
import socket
import time
from collections.abc import Iterator

MOST_SPANS = 200_000  # of a rank; later ones are dropped, to bound the memory and the file


class Timeline:
    """Inside a call, the time between its collectives and inner calls is a span "compute"."""

    def __init__(self) -> None:
        self._spans: list[tuple[str, str, int, int]] = []
        self._open: list[str] = []  # their categories
        self._origin = self._last = time.perf_counter_ns()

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
        start, self._last = self._last, time.perf_counter_ns()
        if self._open[-1:] == ["call"] and len(self._spans) < MOST_SPANS:
            self._spans.append(("compute", "compute", start, self._last))
        return self._last

    def events(self, rank: int) -> str:
        """JSON objects, with commas between them."""
        place = {"pid": rank + 1, "tid": rank + 1}  # Perfetto takes 0 for the idle task
        label = {"name": f"rank {rank} on {socket.gethostname()}"}
        events = [{"ph": "M", "name": "process_name", "args": label, **place}]
        for name, category, start, stop in sorted(self._spans, key=lambda s: (s[2], -s[3])):
            times = {"ts": (start - self._origin) / 1000, "dur": (stop - start) / 1000}
            events.append({"ph": "X", "name": name, "cat": category, **times, **place})
        return ",\n".join(map(json.dumps, events))
