"""Waiting that leaves the core to any rank that has work. MPI's own waits spin."""

import os
import time
from collections.abc import Callable
from typing import NamedTuple

from gdeep.distributed.stalls import TICK


class Pace(NamedTuple):
    eager: float  # seconds of polling as often as the core allows
    longest_nap: float


BRISK = Pace(0.02, 0.01)  # a step's waits are shorter than that
TRANSFER = Pace(5.0, 0.0001)  # data moves only while it is polled for
IDLE = Pace(0.0, 0.01)  # while another rank of the host moves the data

_TIME_SLICE = 1.5e-3  # seconds; a scheduler's is seldom shorter
# So many waits in 32 were longer than that: 5 at most on an idle host, 17 or more on a busy one.
_WAITS_A_REVIEW, _MANY_LONG_WAITS = 32, 14
_NAPPING_SECONDS, _SHORTEST_NAP = 3.0, 1e-6
_yield: Callable[[], None] = getattr(os, "sched_yield", lambda: time.sleep(0))


class Contention:
    """Among ranks, yielding is quickest. Beside other busy processes it makes each wait cost a
    time slice or more, and short naps are quicker."""

    def __init__(self) -> None:
        self.naps_until = 0.0
        self._waits = self._long_waits = 0

    def count_wait(self, start: float, stop: float) -> None:
        self._waits += 1
        self._long_waits += stop - start > _TIME_SLICE
        if self._waits == _WAITS_A_REVIEW:
            if self._long_waits >= _MANY_LONG_WAITS:
                self.naps_until = stop + _NAPPING_SECONDS
            self._waits = self._long_waits = 0


_contention = Contention()


def poll(done: Callable[[], bool], tick: Callable[[], None], pace: Pace = BRISK) -> None:
    """Wait for `done`, with a `tick` every `TICK` seconds."""
    start = time.monotonic()
    due = start + TICK
    while not done():
        now = time.monotonic()
        if now - start > pace.eager:
            time.sleep(min((now - start) / 50, pace.longest_nap))
        elif pace is BRISK and now < _contention.naps_until:
            time.sleep(_SHORTEST_NAP)
        else:
            _yield()
        if now > due:
            tick()
            due = max(due + TICK, now + TICK / 2)
    if pace is BRISK:
        _contention.count_wait(start, time.monotonic())
