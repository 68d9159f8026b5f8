"""Holding Ctrl-C back until the model is between two steps."""

import signal
import threading
from typing import Any, Self


class Interrupts:
    """While it is open, Ctrl-C only sets ``pending``. A second one does not wait.

    A program's own handler is left alone.
    """

    def __init__(self) -> None:
        self.pending = False
        self._is_holding = False

    def __enter__(self) -> Self:
        is_main = threading.current_thread() is threading.main_thread()
        if is_main and signal.getsignal(signal.SIGINT) is signal.default_int_handler:
            signal.signal(signal.SIGINT, self._note)
            self._is_holding = True
        return self

    def _note(self, *_: Any) -> None:
        if self.pending:
            raise KeyboardInterrupt
        self.pending = True

    def __exit__(self, kind: Any, *_: Any) -> None:
        if self._is_holding:
            signal.signal(signal.SIGINT, signal.default_int_handler)
        if self.pending and kind is None:
            raise KeyboardInterrupt
