"""Holding signals back until the model is between two steps."""

import signal
import threading
from typing import Any, Self

from gdeep.errors import Interrupted

CTRL_C, TERMINATE, SAVE = "SIGINT", "SIGTERM", "SIGUSR1"


class Interrupts:
    """While it is open, Ctrl-C is only added to ``pending``. A second one does not wait.

    With a checkpoint, so are SIGTERM and SIGUSR1. A program's own handlers are left alone.
    """

    def __init__(self, has_checkpoint: bool) -> None:
        self.pending: set[str] = set()
        self._names = (CTRL_C, TERMINATE, SAVE) if has_checkpoint else (CTRL_C,)
        self._replaced: dict[int, Any] = {}

    def __enter__(self) -> Self:
        for name in self._names if threading.current_thread() is threading.main_thread() else ():
            number = getattr(signal, name, None)  # Windows has no SIGUSR1
            default: Any = signal.default_int_handler if name == CTRL_C else signal.SIG_DFL
            if number and signal.getsignal(number) is default:
                self._replaced[number] = signal.signal(number, self._note)
        return self

    def _note(self, number: int, _: Any) -> None:
        name = signal.Signals(number).name
        if name == CTRL_C and name in self.pending:
            raise KeyboardInterrupt
        self.pending.add(name)

    def __exit__(self, kind: Any, *_: Any) -> None:
        for number, handler in self._replaced.items():
            signal.signal(number, handler)
        if kind is None and CTRL_C in self.pending:
            raise KeyboardInterrupt
        if kind is None and TERMINATE in self.pending:
            raise Interrupted("stopped by SIGTERM as the fit finished; run it again to go on")
