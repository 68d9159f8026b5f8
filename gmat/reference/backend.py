"""The reference backend, which the tuned ones extend."""

import ctypes
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gmat.graph.tensor import Array, Graph
from gmat.reference.program import Program, Workspace

_CACHE_LINE = 64
_NO_GUARD = nullcontext()


def address_of(memory: memoryview) -> int:
    """Of writable memory, in a third of the time that NumPy's ``ctypes`` takes."""
    return ctypes.addressof(ctypes.c_char.from_buffer(memory))


class Backend:
    name = "numpy"
    xp: Any = np
    # How much working memory one piece of a long job, such as a prediction, should take.
    piece_bytes = 8 << 20
    # Whether it pays to record more and smaller instructions, where those multiply less.
    is_bound_by_arithmetic = False

    def program(self, graph: Graph, workspace: Workspace) -> Program:
        return Program(self, graph, workspace)

    def describe(self) -> dict[str, str]:
        """What a user may want to know of the hardware, by name."""
        return {}

    def piece_rows(self, row_bytes: int, weight_bytes: int) -> int:
        """How many rows of a long job to work on together."""
        # Each piece reads all the weights, so heavy weights call for large pieces.
        return max(1, max(self.piece_bytes, weight_bytes) // row_bytes)

    def beats_matmul(self, rows: int, depth: int, columns: int, dtype: np.dtype[Any]) -> bool:
        """Whether a product with nothing fused into it is faster as a program than by ``xp``."""
        return False

    def empty(self, size: int, dtype: Any) -> Array:
        """A flat array that starts on a cache line."""
        nbytes = size * np.dtype(dtype).itemsize
        raw = np.empty(nbytes + _CACHE_LINE, np.uint8)
        start = -address_of(raw.data) % _CACHE_LINE
        return raw[start : start + nbytes].view(dtype)

    def zeros(self, size: int, dtype: Any) -> Array:
        array = self.empty(size, dtype)
        array[...] = 0
        return array

    def asarray(self, values: Any, dtype: Any = None) -> Array:
        """A contiguous array of this backend's; ``values`` itself if it is one."""
        return np.asarray(values, dtype, order="C")

    def to_numpy(self, array: Array) -> NDArray[Any]:
        return np.asarray(array)

    def is_device_array(self, values: Any) -> bool:
        """Whether ``values`` is an array of this backend's that NumPy cannot read."""
        return False

    def has_room_for(self, array: Array) -> bool:
        """Whether a data set that is in memory should be given to the kernels whole."""
        return True

    def memory_errors(self, remedy: str) -> AbstractContextManager[None]:
        """A block in which running out of device memory is a ``BackendError`` with a remedy."""
        return _NO_GUARD
