"""Waiting that leaves the core to any rank that has work. MPI's own waits spin."""

import os
import time
from collections.abc import Callable
from typing import NamedTuple

from gdeep.distributed.stalls import TICK


class Pace(NamedTuple):
    eager: float  # seconds of polling without sleep
    longest_nap: float


BRISK = Pace(0.02, 0.01)  # a step's waits are shorter than that
TRANSFER = Pace(5.0, 0.0001)  # data moves only while it is polled for
IDLE = Pace(0.0, 0.01)  # while another rank of the host moves the data

_give_way: Callable[[], None] = getattr(os, "sched_yield", lambda: time.sleep(0))


def poll(done: Callable[[], bool], tick: Callable[[], None], pace: Pace = BRISK) -> None:
    """Wait for `done`, with a `tick` every `TICK` seconds."""
    start = time.monotonic()
    due = start + TICK
    while not done():
        now = time.monotonic()
        if now - start > pace.eager:
            time.sleep(min((now - start) / 50, pace.longest_nap))
        else:
            _give_way()
        if now > due:
            tick()
            due = max(due + TICK, now + TICK / 2)
