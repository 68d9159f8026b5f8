"""Telling one array from another, at about the speed of memory. These are not signatures."""

import math
from collections.abc import Iterable

import numpy as np
from xxhash import xxh3_64_intdigest

from gdeep.data.dataset import on_host, read_slice
from gmat.graph.tensor import Array

_BLOCK_BYTES = 4 << 20
_SMALL_BYTES = 1 << 20
_SAMPLE_BYTES = 64 << 10


def text(digest: int) -> str:
    return f"{digest % 2**64:016x}"


def blocks(array: Array) -> range:
    """The first row of each block that ``of_blocks`` hashes."""
    return range(0, len(array), _rows_in(_BLOCK_BYTES, array))


def of_blocks(array: Array, starts: Iterable[int]) -> int:
    """The results for some of the ``blocks`` and for the rest add up to that for all."""
    size = _rows_in(_BLOCK_BYTES, array)
    return sum(_hash(read_slice(array, slice(start, start + size)), start) for start in starts)


def of_sample(array: Array) -> tuple[int, int]:
    """The hash of a small array, or of evenly spaced rows of a large one; and the rows hashed."""
    is_small = len(array) <= _rows_in(_SMALL_BYTES, array)
    stride = 1 if is_small else -(-len(array) // _rows_in(_SAMPLE_BYTES, array))
    rows = read_slice(array, slice(0, len(array), stride))
    return _hash(rows, len(array)), len(rows)


def of_arrays(arrays: Iterable[Array]) -> str:
    return text(sum(_hash(on_host(array), place) for place, array in enumerate(arrays)))


def nbytes(array: Array) -> int:
    return int(math.prod(array.shape) * array.dtype.itemsize)


def _rows_in(budget: int, array: Array) -> int:
    return max(1, budget // (nbytes(array) // (len(array) or 1) or 1))


def _hash(array: Array, seed: int) -> int:
    return xxh3_64_intdigest(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data, seed)
