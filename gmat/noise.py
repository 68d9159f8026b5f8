"""Random numbers as a function of position, the same on every backend and at any rank count."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gmat.graph.tensor import Array, Shape

# A place is mixed by rounds of xor-shift and multiply, with half of the key before each round.
SALT_STRIDE = 0x9E3779B9
FIRST_MULTIPLIER = 0x7FEB352D
SECOND_MULTIPLIER = 0x846CA68B
_MOST_SOURCES = 1 << 16


def _splitmix(z: Any) -> Any:
    mask = 2**64 - 1
    z = (z + 1) * 0x9E3779B97F4A7C15 & mask
    z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9 & mask
    z = (z ^ z >> 27) * 0x94D049BB133111EB & mask
    return z ^ z >> 31


def noise_keys(seed: int, steps: NDArray[Any], first_row: int) -> NDArray[np.uint32]:
    """For each step: two words of key, and the place of this rank's first row in the batch."""
    if len(steps) == 1:  # Python's integers are quicker than an array of one
        word = _splitmix(_splitmix(seed) + int(steps[0]))
        return np.array([[word % 2**32, word >> 32, first_row]], np.uint32)
    key = _splitmix(_splitmix(seed) + steps.astype(np.uint64))
    keys = np.empty((len(steps), 3), np.uint32)
    keys[:, 0], keys[:, 1], keys[:, 2] = key, key >> 32, first_row
    return keys


def salt_of(source: int, draw: int) -> int:
    """Tells the draws of one source, such as a layer, from each other and from all others'."""
    return source + draw * _MOST_SOURCES


def uniform_at(xp: Any, key: Array, salt: int, width: int, shape: Shape) -> Array:
    """Float32 numbers in [0, 1) that fill ``shape``, where a row of the batch has ``width``."""
    word = np.uint32
    start = key[0:1] + key[2:3] * word(width)
    z = xp.arange(math.prod(shape), dtype=word) + start
    z = (z ^ z >> 16) * word(FIRST_MULTIPLIER)
    z = z ^ (key[1:2] + word(salt * SALT_STRIDE % 2**32))
    z = (z ^ z >> 15) * word(SECOND_MULTIPLIER)
    z = z ^ z >> 16
    return ((z >> 8).astype(np.float32) * 2.0**-24).reshape(shape)
