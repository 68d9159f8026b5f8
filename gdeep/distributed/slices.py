"""Cutting an array among ranks."""

from itertools import pairwise

LINE_BYTES = 64


def split(count: int, itemsize: int, parts: int) -> list[slice]:
    """Near-equal slices of `count` numbers that share no cache line."""
    line = LINE_BYTES // itemsize
    lines = -(-count // line)
    edges = (min(lines * part // parts * line, count) for part in range(parts + 1))
    return [slice(start, stop) for start, stop in pairwise(edges)]
