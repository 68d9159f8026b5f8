"""What to say when ranks make different calls, or the same call about different things."""

import functools
import hashlib
from collections.abc import Iterable, Mapping, Sequence
from itertools import groupby
from typing import Any

_MOST_GROUPS = 3  # of ranks, in one message
_SAME_CALLS = "every rank must make the same collective calls (all methods of a Trainer are)"


def fingerprint(payload: bytes) -> int:
    """The same on every host, and small enough to negate in an int64."""
    return int.from_bytes(hashlib.blake2b(payload, digest_size=7).digest())


@functools.lru_cache(maxsize=1024)
def call_fingerprint(calls: tuple[str, ...]) -> int:
    return fingerprint(repr(calls).encode())


def name_ranks(ranks: Iterable[int]) -> str:
    """Such as "rank 1" or "ranks 0, 2-7"."""
    runs = [[r for _, r in run] for _, run in groupby(enumerate(ranks), lambda p: p[1] - p[0])]
    words = [f"{run[0]}-{run[-1]}" if len(run) > 2 else ", ".join(map(str, run)) for run in runs]
    return f"rank{'s' * (sum(map(len, runs)) > 1)} {', '.join(words)}"


def name_call(calls: Sequence[str]) -> str:
    """Nested calls, outermost first, as "evaluate inside fit"."""
    return " inside ".join(reversed(calls))


def _groups(values: Sequence[Any]) -> list[tuple[Any, list[int]]]:
    """Each distinct value, with its places."""
    groups: list[tuple[Any, list[int]]] = []
    for place, value in enumerate(values):
        places = next((places for other, places in groups if other == value), None)
        if places is None:
            groups.append((value, [place]))
        else:
            places.append(place)
    return groups


def _listed(values: Sequence[Any], ranks: Sequence[int]) -> str:
    groups = _groups(values)
    words = [f"{value} on {name_ranks(ranks[i] for i in at)}" for value, at in groups]
    return "; ".join(words[:_MOST_GROUPS] + ["..."] * (len(groups) > _MOST_GROUPS))


def mismatch(calls: Sequence[str], ranks: Sequence[int]) -> str:
    return (
        f"the ranks made different calls: {_listed(calls, ranks)}. The cause is often a call "
        f"inside `if rank == 0`: {_SAME_CALLS}"
    )


def departure(left: int, waiting: int, call: str) -> str:
    return f"rank {left} exited while rank {waiting} was waiting for it in {call}; {_SAME_CALLS}"


def disagreement(
    call: str, everyone: Sequence[Mapping[str, Any]], ranks: Sequence[int]
) -> str | None:
    """What differs between the ranks' `agree`, if anything."""
    things = dict.fromkeys(thing for agree in everyone for thing in agree)
    values = {thing: [agree.get(thing) for agree in everyone] for thing in things}
    differing = [thing for thing in things if len(_groups(values[thing])) > 1]
    if not differing:
        return None
    remedies = ["Give every rank the same"]
    if any("data" in thing or "validation" in thing for thing in differing):
        remedies.append("if each rank holds its own rows, pass Dataset(x, y, sharded=True)")
    if any("version" not in thing for thing in differing):
        remedies.append("to train a model on each rank, pass world=gdeep.World(MPI.COMM_SELF)")
    details = " and in ".join(f"{thing} ({_listed(values[thing], ranks)})" for thing in differing)
    return f"{call}: the ranks differ in {details}. {'; '.join(remedies)}"
