"""Inputs with their targets."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

import gmat
from gdeep import checks
from gdeep.errors import InputError
from gmat.graph.tensor import Array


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
        """A random ``fraction`` of the rows, and the rest."""
        count = round(len(self) * checks.number("fraction", fraction, above=0, below=1))
        if not 0 < count < len(self):
            raise InputError(f"a fraction of {fraction} of {len(self)} rows leaves one part empty")
        order = shuffled(len(self), checks.seed(seed))
        first, rest = np.sort(order[:count]), np.sort(order[count:])
        return self._subset(first), self._subset(rest)

    def _subset(self, index: NDArray[Any]) -> "Dataset":
        x, y = (a[index] if is_in_memory(a) else _Rows(a, index) for a in (self.x, self.y))
        return replace(self, x=x, y=y)


def shuffled(count: int, seed: int, *more: int) -> NDArray[np.int64]:
    """The numbers below ``count``, in an order that depends on the seeds alone."""
    # RandomState is the generator whose stream NumPy has promised never to change.
    return np.random.RandomState([*divmod(seed, 2**32), *more]).permutation(count)


def is_in_memory(array: Array) -> bool:
    if isinstance(array, np.ndarray):
        return not isinstance(array, np.memmap)
    return hasattr(array, "__cuda_array_interface__")


def read_rows(array: Array, index: NDArray[Any]) -> NDArray[Any]:
    """``array[index]``, read in the order of the file, as HDF5 demands."""
    if not len(index):
        return np.empty((0, *array.shape[1:]), array.dtype)
    if is_in_memory(array):
        return gmat.to_numpy(array[index])
    ascending, places = np.unique(index, return_inverse=True)
    first, end = int(ascending[0]), int(ascending[-1]) + 1
    rows = array[first:end] if end - first == len(ascending) else array[ascending]
    return np.asarray(rows)[places]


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
