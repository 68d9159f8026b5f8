"""The progress of `fit`, on stderr: a live bar on a screen, plain lines in a log."""

import contextlib
import os
import sys
import time
from datetime import timedelta
from typing import Self

from gdeep.distributed import launcher

_LOG_SECONDS = 30.0  # between the lines that a long epoch adds to a log
_DEFAULT_COLUMNS = 80
_WIDEST = 100


class _Output:
    """Lines that stay, and below them, on a screen, one that is redrawn."""

    def __init__(self) -> None:
        self._stream = sys.stderr
        self._relayed = launcher.is_launched()
        self._drawn = 0
        self.unicode = (getattr(self._stream, "encoding", None) or "").lower().startswith("utf")

    def width(self) -> int | None:
        """Room for the live line; None in a log."""
        columns = self._columns()
        # Writing to the last column would wrap.
        return None if columns is None else min(columns or _DEFAULT_COLUMNS, _WIDEST) - 1

    def _columns(self) -> int | None:
        if type(self._stream).__module__.startswith("ipykernel"):
            return _WIDEST
        if os.environ.get("TERM") == "dumb":
            return None
        if self._relayed:
            return launcher.terminal_columns() if self._stream is sys.__stderr__ else None
        try:
            return os.get_terminal_size(self._stream.fileno()).columns
        except (AttributeError, OSError, ValueError):
            return None

    def draw(self, text: str) -> None:
        # Open MPI holds output back until a newline: go up a line, so that it comes back here.
        self._write(self._covering(text) + ("\x1b[A\n" if self._relayed else ""))
        self._drawn = len(text)

    def line(self, text: str) -> None:
        self._write((self._covering(text) if self._drawn else text) + "\n")
        self._drawn = 0

    def close(self) -> None:
        """Leave an unfinished bar in view."""
        if self._drawn:
            self._write("\n")

    def _covering(self, text: str) -> str:
        return "\r" + text.ljust(self._drawn)

    def _write(self, text: str) -> None:
        # A closed pipe or file, or a full disk, must not cost the model.
        with contextlib.suppress(OSError, ValueError):
            self._stream.write(text)
            self._stream.flush()


class Progress:
    """One bar for the whole fit, with loss, speed and time left, and a line for each epoch."""

    def __init__(self, enabled: bool, epochs: int, steps_per_epoch: int, done: int = 0) -> None:
        """`done` steps were taken before, by a run that this one resumes."""
        self._output = _Output() if enabled and sys.stderr else None
        self._epochs, self._steps_per_epoch = epochs, steps_per_epoch
        self._steps = epochs * steps_per_epoch
        self._start = self._logged = time.monotonic()
        self._done = self._resumed = done
        self._rows = 0
        self._first: tuple[float, int, int] | None = None  # time, steps and rows
        self._speed = 0.0
        self._width = self._output.width() if self._output else None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        if self._output:
            self._output.close()

    def update(self, epoch: int, step: int, rows: int, loss: float) -> None:
        """`step` steps of `epoch` (from 1) are done, over `rows` samples since the last call."""
        if not self._output:
            return
        now = time.monotonic()
        self._done = (epoch - 1) * self._steps_per_epoch + step
        self._rows += rows
        self._first = self._first or (now, self._done, self._rows)
        since, _, rows_before = self._origin()
        self._speed = (self._rows - rows_before) / max(now - since, 1e-9)
        status = [f"loss {_number(loss)}", *self._pace(now)]
        if self._width:
            self._output.draw(self._bar(epoch, status, self._width, self._output.unicode))
        elif now - self._logged >= _LOG_SECONDS:
            self._log(self._output, epoch, [f"step {step}/{self._steps_per_epoch}", *status])

    def end_epoch(self, epoch: int, record: dict[str, float]) -> None:
        if not self._output:
            return
        self._done = epoch * self._steps_per_epoch
        metrics = [f"{name} {_number(value)}" for name, value in record.items() if name != "epoch"]
        # On a screen the bar has shown the pace.
        pace = [] if self._width else self._pace(time.monotonic())
        self._log(self._output, epoch, metrics + pace)
        if self._width:
            self._width = self._output.width()  # the window may have been resized

    def say(self, text: str) -> None:
        if self._output:
            self._output.line(text)

    def warn(self, text: str) -> None:
        """This is shown even if the progress is not."""
        if sys.stderr:
            (self._output or _Output()).line(f"warning: {text}")

    def _origin(self) -> tuple[float, int, int]:
        """Where the pace is measured from: after the first steps, which may have compiled."""
        if self._first and self._rows > self._first[2]:
            return self._first
        return self._start, self._resumed, 0

    def _pace(self, now: float) -> list[str]:
        since, done_before, _ = self._origin()
        seconds_a_step = (now - since) / max(self._done - done_before, 1)
        left = timedelta(seconds=round(seconds_a_step * max(self._steps - self._done, 0)))
        speed = f"{self._speed:,.0f}" if self._speed >= 10 else f"{self._speed:.2g}"
        return [f"{speed} samples/s", f"{str(left).removeprefix('0:')} left"]

    def _bar(self, epoch: int, status: list[str], width: int, unicode: bool) -> str:
        from tqdm import tqdm

        layout = f"epoch {epoch}/{self._epochs} {{percentage:3.0f}}%|{{bar}}| {'  '.join(status)}"
        return tqdm.format_meter(
            self._done, self._steps, 0, ncols=width, ascii=not unicode, bar_format=layout
        )

    def _log(self, output: _Output, epoch: int, parts: list[str]) -> None:
        output.line("  ".join([f"epoch {epoch}/{self._epochs}", *parts]))
        self._logged = time.monotonic()


def _number(value: float) -> str:
    if isinstance(value, int):
        return str(value)
    return f"{value:.4f}" if value == 0 or 1e-3 <= abs(value) < 1e5 else f"{value:.3e}"
