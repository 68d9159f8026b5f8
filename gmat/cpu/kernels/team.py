"""Replaying a plan on a team of threads, with no Python between kernels or between steps.

The leader announces each phase with a ticket, and each part of the phase goes to whoever claims
it first. The leader claims whatever is left, so it never waits for a thread that is asleep, has
lost its core, or did not survive a fork.
"""

from collections.abc import Callable

from numba import int64

from gmat.cpu import layout
from gmat.cpu.kernels.machine import (
    Pointer,
    address_of,
    advance,
    atomic_add,
    atomic_load,
    atomic_max,
    atomic_store,
    call_kernel,
    change_float_mode,
    helper,
    pause,
    pointer,
)
from gmat.cpu.layout import CLAIMS, DONE, LINE, MOST_THREADS, RUNNING, TICKET

# Moments decay into denormal numbers, which x86 computes with many times slower.
_FLUSH_DENORMALS = 0x8040
_SPINS_BETWEEN_YIELDS = 256
_SPINS_BEFORE_SLEEP = 20_000  # some tenths of a millisecond: a loop of small calls keeps its team


@helper
def _run_part(phase: Pointer, part: int, scratch: int) -> None:
    for at in range(phase[1 + part], phase[2 + part], 8 * layout.TASK_WORDS):
        task = pointer(at, int64)
        call_kernel(task[0], task[1], task[2], task[3], task[4], task[5], scratch)


@helper
def _claim_and_run(team: Pointer, ticket: int, part: int, scratch: int) -> None:
    claim = CLAIMS + part * LINE
    if atomic_load(team, claim) < ticket and atomic_max(team, claim, ticket) < ticket:
        _run_part(pointer(team[layout.CURRENT_PHASE], int64), part, scratch)
        atomic_add(team, DONE, 1)


@helper
def _wait(team: Pointer, spins: int) -> None:
    pause()
    if spins % _SPINS_BETWEEN_YIELDS == 0:
        call_kernel(team[layout.YIELD], 0, 0, 0, 0, 0, 0)


@helper
def _lead_phase(team: Pointer, phase: Pointer, scratch: int) -> None:
    parts = phase[0]
    is_shared = parts > 1 and address_of(team) != 0
    ticket = goal = spins = int64(0)
    if is_shared:
        ticket = (team[TICKET] | MOST_THREADS) + 1 + parts
        goal = atomic_load(team, DONE) + parts - 1
        team[layout.CURRENT_PHASE] = address_of(phase)
        atomic_store(team, TICKET, ticket)
    for part in range(parts):
        if part and is_shared:
            _claim_and_run(team, ticket, part, scratch)
        else:
            _run_part(phase, part, scratch)
    while is_shared and atomic_load(team, DONE) < goal:
        spins += 1
        _wait(team, spins)


@helper
def _lead(team: Pointer, plan: Pointer, first_step: int, steps: int, scratch: int) -> None:
    ports, phases = pointer(plan[layout.PORTS], int64), pointer(plan[layout.PHASES], int64)
    for step in range(first_step, first_step + steps):
        for i in range(plan[layout.PATCH_COUNT]):
            patch = advance(pointer(plan[layout.PATCHES], int64), i * layout.PATCH_WORDS)
            numbers = pointer(ports[patch[1]], int64)[layout.ARRAY_ADDRESS]
            pointer(patch[0], int64)[0] = numbers + patch[2] + step * patch[3]
        for i in range(plan[layout.PHASE_COUNT]):
            _lead_phase(team, advance(phases, i * plan[layout.PHASE_WORDS]), scratch)


@helper
def _follow(team: Pointer, member: int, scratch: int) -> None:
    seen = spins = int64(0)
    while spins < _SPINS_BEFORE_SLEEP or atomic_load(team, RUNNING) > member:
        ticket = atomic_load(team, TICKET)
        if ticket != seen:
            seen = ticket
            if member < ticket & MOST_THREADS:
                _claim_and_run(team, ticket, member, scratch)
                spins = int64(0)
        spins += 1
        _wait(team, spins)


def _take_part(
    team_at: int, member: int, plan: int, first_step: int, steps: int, scratch: int
) -> None:
    team = pointer(team_at, int64)
    mode = change_float_mode(-1, _FLUSH_DENORMALS)
    if member:
        _follow(team, member, scratch)
    else:
        _lead(team, pointer(plan, int64), first_step, steps, scratch)
    change_float_mode(0, mode)


def build() -> Callable[..., None]:
    return _take_part
