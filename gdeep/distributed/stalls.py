"""Naming the ranks that keep the others waiting, and giving up on them."""

import contextlib
import os
from collections.abc import Callable, Sequence

from gdeep.distributed.calls import name_ranks
from gdeep.distributed.ending import abort, say
from gdeep.errors import InputError

TICK = 0.25  # seconds between two looks at a long wait
DEFAULT_TIMEOUT = 1800.0
_LONGEST_TIMEOUT = 1e9
_NOTICE = 60.0


def timeout() -> float:
    """The seconds that a rank waits for another before it ends the job."""
    text = os.environ.get("GDEEP_TIMEOUT", "").strip()
    with contextlib.suppress(ValueError):
        if (seconds := float(text or DEFAULT_TIMEOUT)) >= 1:
            return min(seconds, _LONGEST_TIMEOUT)
    raise InputError(f"GDEEP_TIMEOUT must be a number of seconds, 1 or more, but is {text!r}")


def notice(timeout: float) -> float:
    """The seconds after which a stall is reported."""
    return min(_NOTICE, timeout / 2)


class RollCall:
    """One long wait. The ranks that wait keep answering, so the silent ones are the cause.

    `answer()` tells the others that this rank waits; `has_answered(rank, seconds)` is whether that
    one did so lately. `ranks` are the launcher's numbers for them.
    """

    def __init__(
        self,
        call: str,
        rank: int,
        ranks: Sequence[int],
        timeout: float,
        answer: Callable[[], None],
        has_answered: Callable[[int, float], bool],
    ) -> None:
        self._call, self._rank, self._ranks, self._timeout = call, rank, ranks, timeout
        self._answer, self._has_answered = answer, has_answered
        # Counted in ticks, so that the time for which a whole job is suspended does not count.
        self._waited = self._answered = 0.0
        self._notice = notice(timeout)
        self._deadlines = [self._notice, timeout, timeout + self._notice]

    def tick(self) -> None:
        self._waited += TICK
        if self._waited - self._answered >= self._notice / 4:
            self._answered = self._waited
            self._answer()
        if self._waited < self._deadlines[0]:
            return
        del self._deadlines[0]
        # The lowest rank that waits speaks for all. The last deadline is in case it does not.
        if self._deadlines and any(map(self._is_waiting, range(self._rank))):
            return
        if self._waited >= self._timeout:
            abort(f"error: {self._stall()}; if that is no fault, raise GDEEP_TIMEOUT (seconds)\n")
        say(f"warning: {self._stall()}; the job ends at {self._timeout:g} s (GDEEP_TIMEOUT)\n")

    def _is_waiting(self, rank: int) -> bool:
        return rank == self._rank or self._has_answered(rank, self._notice / 2 + 2 * TICK)

    def _stall(self) -> str:
        silent = [number for rank, number in enumerate(self._ranks) if not self._is_waiting(rank)]
        cause = f"{name_ranks(silent)} stalled" if silent else "the network or MPI stalled"
        return (
            f"{cause}: rank {self._ranks[self._rank]} has waited {self._waited:.0f} s "
            f"in {self._call}"
        )
