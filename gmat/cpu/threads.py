"""The worker threads, which sleep in Python and work in ``kernels.team``."""

import ctypes
import os
import sys
import threading

import numpy as np
from numpy.typing import NDArray

from gmat.cpu import layout
from gmat.cpu.loader import immortal, kernel_address
from gmat.reference.backend import Backend, address_of


def _new_scratch() -> NDArray[np.float32]:
    scratch: NDArray[np.float32] = Backend().empty(layout.SCRATCH_BYTES // 4, np.float32)
    return scratch


def _yield_address() -> int:
    if sys.platform == "win32":
        function = ctypes.windll.kernel32.SwitchToThread
    else:
        function = ctypes.CDLL(None).sched_yield
    return ctypes.cast(function, ctypes.c_void_p).value or 0


class _Scratch(threading.local):
    def __init__(self) -> None:
        self.array = _new_scratch()
        self.address = self.array.ctypes.data


class Team:
    def __init__(self) -> None:
        # Of all types, ctypes converts a pointer fastest.
        self._take_part = ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * 6)(kernel_address("team"))
        self._scratch = _Scratch()
        self._start_afresh()

    def _start_afresh(self) -> None:
        self._process = os.getpid()
        self._busy = threading.Lock()
        self._alarms: list[threading.Lock] = []  # a worker sleeps until its lock is released
        size = layout.CLAIMS + layout.MOST_THREADS * layout.LINE
        self._words = immortal(Backend().zeros(size, np.int64)).data
        self._words[layout.YIELD] = _yield_address()
        self._address = address_of(self._words)

    def run(self, plan: int, threads: int, first_step: int, steps: int) -> None:
        """Replay a plan. If another caller has the workers, this one does all its parts itself."""
        if threads > 1:
            if self._process != os.getpid():  # workers do not survive a fork
                self._start_afresh()
            if self._busy.acquire(blocking=False):
                try:
                    self._wake(threads)
                    self._take_part(
                        self._address, 0, plan, first_step, steps, self._scratch.address
                    )
                finally:
                    self._words[layout.RUNNING] = 0
                    self._busy.release()
                return
        self._take_part(0, 0, plan, first_step, steps, self._scratch.address)

    def _wake(self, threads: int) -> None:
        self._words[layout.RUNNING] = threads
        while len(self._alarms) < threads - 1:
            self._alarms.append(threading.Lock())
            arguments = len(self._alarms), self._alarms[-1], immortal(_new_scratch()).ctypes.data
            threading.Thread(target=self._work, args=arguments, name="gmat", daemon=True).start()
        for alarm in self._alarms[: threads - 1]:
            if alarm.locked():
                alarm.release()

    def _work(self, member: int, alarm: threading.Lock, scratch: int) -> None:
        while alarm.acquire():
            self._take_part(self._address, member, 0, 0, 0, scratch)
