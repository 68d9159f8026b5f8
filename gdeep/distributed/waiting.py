"""Who waited for whom."""

from collections.abc import Sequence
from typing import NamedTuple


class Waiting(NamedTuple):
    """Two clocks, in seconds: all time, and the time spent waiting for other ranks."""

    elapsed: float
    waited: float


def report(spans: Sequence[Waiting], ranks: Sequence[int]) -> str:
    """The rank that waited least is the one that the others waited for."""
    waited = [span.waited for span in spans]
    share = sum(waited) / (sum(span.elapsed for span in spans) or 1)
    slowest = ranks[waited.index(min(waited))]
    return f"waiting took {share:.0%} of the ranks' time, most of all for rank {slowest}"
