"""Inputs with their targets."""

import mmap
import threading
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

import gmat
from gdeep import checks
from gdeep.errors import InputError
from gmat.graph.tensor import Array

# A memory map's pages count as the process's own, so those of a large one are given back as it
# is read, a stretch at a time. The system still caches them.
_LARGE_MAP_BYTES = 256 << 20
_STRETCH_BYTES = 32 << 20


@dataclass(frozen=True, eq=False, repr=False)
class Dataset:
    """Rows ``x`` and their targets ``y``: arrays of equal length, which are not copied.

    A memory map or an HDF5 dataset is read a few batches at a time. Every rank passes the same
    rows or, if ``sharded``, only its own. ``schema`` is plain data that says what the columns and
    classes mean; ``fit`` gives it to the model, which then refuses data with another.
    """

    x: Array
    y: Array
    sharded: bool = False
    schema: dict[str, Any] | None = None

    def __post_init__(self) -> None:
        checks.settle(self, x=checks.rows("x", self.x), y=checks.rows("y", self.y))
        checks.same_length(self.x, self.y)
        if not isinstance(self.sharded, bool | np.bool_):
            raise InputError(f"sharded must be True or False but is {self.sharded!r:.60}")
        if not isinstance(self.schema, dict | None):
            raise InputError(f"schema must be a dict of plain data but is {self.schema!r:.60}")

    def __len__(self) -> int:
        return len(self.x)

    def __repr__(self) -> str:
        return f"Dataset(x: {self.x.dtype} {self.x.shape}, y: {self.y.dtype} {self.y.shape})"

    def split(self, fraction: float, seed: int = 0) -> tuple["Dataset", "Dataset"]:
        """A random ``fraction`` of the rows, or of this rank's shard, and the rest."""
        count = round(len(self) * checks.number("fraction", fraction, above=0, below=1))
        if not (self.sharded or 0 < count < len(self)):
            raise InputError(f"a fraction of {fraction} of {len(self)} rows leaves one part empty")
        order = shuffled(len(self), checks.seed(seed))
        first, rest = np.sort(order[:count]), np.sort(order[count:])
        return self._subset(first), self._subset(rest)

    def _subset(self, index: NDArray[Any]) -> "Dataset":
        x, y = (a[index] if is_in_memory(a) else _Rows(a, index) for a in (self.x, self.y))
        return replace(self, x=x, y=y)


class _Shuffler(threading.local):
    """Making a generator takes longer than a small data set's shuffle, so each thread keeps one."""

    @cached_property
    def generator(self) -> "np.random.RandomState":
        # The one whose stream NumPy has promised never to change.
        return np.random.RandomState()


_shuffler = _Shuffler()


def shuffled(count: int, seed: int, *more: int) -> NDArray[Any]:
    """The numbers below ``count``, in an order that depends on the seeds alone."""
    # The order is the same in either type. One is quicker to shuffle, the other half the size.
    dtype = np.intp if checks.whole("the number of rows", count, least=0) < 1 << 20 else np.int32
    order = np.arange(count, dtype=dtype)
    _shuffler.generator.seed([*divmod(seed, 2**32), *more])
    _shuffler.generator.shuffle(order)
    return order


def is_in_memory(array: Array) -> bool:
    if isinstance(array, np.ndarray):
        return not isinstance(array, np.memmap)
    return is_on_device(array)


def is_on_device(array: Array) -> bool:
    return hasattr(array, "__cuda_array_interface__")


def on_host(array: Array) -> NDArray[Any]:
    """Unlike ``gmat.to_numpy``, it loads no backend for an array that is in NumPy already."""
    return gmat.to_numpy(array) if is_on_device(array) else np.asarray(array)


def read_rows(array: Array, index: NDArray[Any]) -> NDArray[Any]:
    """``array[index]``, read in the order of the file, as HDF5 demands."""
    if not len(index):
        return np.empty((0, *array.shape[1:]), array.dtype)
    if is_in_memory(array):
        return on_host(array[index])
    ascending, places = np.unique(index, return_inverse=True)
    if _large_map(array) is None:
        return _read_ascending(array, ascending)[places]
    stretches = ascending.astype(np.int64) * abs(array.strides[0]) // _STRETCH_BYTES
    parts = np.split(ascending, np.flatnonzero(np.diff(stretches)) + 1)
    return np.concatenate([_read_ascending(array, part) for part in parts])[places]


def _read_ascending(array: Array, index: NDArray[Any]) -> NDArray[Any]:
    first, end = int(index[0]), int(index[-1]) + 1
    rows = array[first:end] if end - first == len(index) else array[index]
    if (mapped := _large_map(array)) is None:
        return np.asarray(rows)
    rows = np.array(rows)
    mapped.madvise(mmap.MADV_DONTNEED)
    return rows


def _large_map(array: Array) -> mmap.mmap | None:
    # With mode "c", changes live in the pages alone.
    if not isinstance(array, np.memmap) or array.mode == "c" or not hasattr(mmap, "MADV_DONTNEED"):
        return None
    base: Any = array
    while isinstance(base, np.ndarray):
        base = base.base
    return base if isinstance(base, mmap.mmap) and len(base) > _LARGE_MAP_BYTES else None


def read_slice(array: Array, rows: slice) -> NDArray[Any]:
    """``array[rows]`` in NumPy, with no copy if it is there already."""
    if is_in_memory(array):
        return on_host(array[rows])
    return read_rows(array, np.arange(*rows.indices(len(array))))


class _Rows:
    """Some rows of an array on disk, which stay there until they are asked for."""

    def __init__(self, array: Array, index: NDArray[Any]) -> None:
        self._array, self._index = array, index
        self.shape, self.dtype = (len(index), *array.shape[1:]), array.dtype

    def __len__(self) -> int:
        return len(self._index)

    def __getitem__(self, key: Any) -> Any:
        index = self._index[key]
        return read_rows(self._array, index) if index.ndim else self._array[index]
