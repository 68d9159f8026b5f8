"""Checked rows for the kernels: a whole data set where it fits, or a few batches at a time."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gdeep import checks
from gdeep.data.dataset import Dataset, is_in_memory, read_rows
from gdeep.layers.inputs import checked_inputs, readable_dtype, require_finite
from gdeep.layers.losses import Loss
from gdeep.layers.runner import Runner
from gmat.arrays import finite_rows
from gmat.graph import ops
from gmat.graph.tensor import Array, Graph, Tensor

_STAGING_BYTES = 4 << 20  # reading makes a few copies of this much
_MOST_CONVERTED_BYTES = 64 << 20


class Rows(NamedTuple):
    """Arrays of the backend's, and for each step the int32 places in them of this rank's rows.

    These are the first three ports of a program that begins with ``record``.
    """

    x: Array
    targets: Array
    places: NDArray[np.int32]

    @property
    def key(self) -> tuple[Any, ...]:
        """All that a program depends on."""
        return self.x.shape, self.x.dtype, self.targets.shape, self.places.shape[1]

    def record(self, graph: Graph, input_dtype: np.dtype[Any]) -> tuple[Tensor, Tensor]:
        """One step's inputs and targets."""
        x = graph.argument(self.x.shape, self.x.dtype)
        targets = graph.argument(self.targets.shape, self.targets.dtype)
        index = graph.table(self.places.shape[1:], np.int32)
        return ops.take(x, index, input_dtype), ops.take(targets, index, targets.dtype)


def one_batch(x: Any, y: Any, runner: Runner, loss: Loss, numbers: NDArray[Any] | None) -> Rows:
    """All of ``x`` and ``y`` as one step. ``numbers`` are what an error should call the rows."""
    x, y, backend = checked_inputs(x, runner.input_shape), checks.rows("y", y), runner.backend
    checks.same_length(x, y)
    places = np.arange(len(x), dtype=np.int32)
    numbers = places if numbers is None else numbers
    targets = _targets(backend.to_numpy(y[:]), runner, loss, numbers)
    inputs = _inputs(x[:], runner, x.dtype.kind == "f", numbers)
    return Rows(inputs, backend.asarray(targets), places[None])


def _inputs(x: Array, runner: Runner, has_floats: bool, numbers: Any) -> Array:
    ready = runner.backend.asarray(x, readable_dtype(x, runner.input_dtype))
    if has_floats:
        flat = ready.reshape(len(x), math.prod(x.shape[1:]))
        require_finite(finite_rows(runner.backend, flat, runner.input_dtype), "x", numbers)
    return ready


def _targets(y: NDArray[Any], runner: Runner, loss: Loss, numbers: Any) -> NDArray[Any]:
    return loss.targets(y, runner.output_shape, runner.weights.dtype, numbers)


class Feeder:
    """What is in memory is checked at once, and what is on disk as it is read."""

    def __init__(self, data: Dataset, runner: Runner, loss: Loss) -> None:
        self._runner, self._loss, self._backend = runner, loss, runner.backend
        self._x, self._y = checked_inputs(data.x, runner.input_shape), data.y
        self._dtype = readable_dtype(data.x, runner.input_dtype)
        self._whole: tuple[Array, Array] | None = None
        self._staging: list[NDArray[Any]] = []
        everything = range(len(data))
        y = self._backend.to_numpy(data.y if is_in_memory(data.y) else data.y[:0])
        targets = _targets(y, runner, loss, everything)
        if not is_in_memory(data.x):
            return
        # Converting all of a large array would double the memory that it takes.
        is_ready = data.x.dtype == self._dtype and data.x.flags.c_contiguous
        is_cheap = is_ready or data.x.size * self._dtype.itemsize <= _MOST_CONVERTED_BYTES
        if is_cheap and is_in_memory(data.y) and self._backend.has_room_for(data.x):
            self._whole = self._inputs(data.x, everything), self._backend.asarray(targets)
        elif data.x.dtype.kind == "f":
            size = self.rows_at_once
            for start in everything[::size]:
                self._inputs(data.x[start : start + size], everything[start:])

    def __len__(self) -> int:
        return len(self._x)

    @property
    def rows_at_once(self) -> int:
        """The most rows worth asking of ``fetch``."""
        if self._whole:
            return 1 << 22
        return max(1, _STAGING_BYTES // (math.prod(self._x.shape[1:]) * self._dtype.itemsize))

    def fetch(self, index: NDArray[Any]) -> Rows:
        """The rows of a (steps, rows) ``index``, which are valid until the next call."""
        if self._whole:
            return Rows(*self._whole, np.ascontiguousarray(index, np.int32))
        flat = index.ravel()
        targets = _targets(self.given_targets(flat), self._runner, self._loss, flat)
        x = read_rows(self._x, flat)
        if not self._staging or len(self._staging[0]) < len(flat):
            # Arrays of one length, so that one program serves however many rows are fetched.
            length = max(len(flat), min(self.rows_at_once, len(self)))
            kinds = (x, self._dtype), (targets, targets.dtype)
            self._staging = [np.zeros((length, *a.shape[1:]), dtype) for a, dtype in kinds]
        for staged, values in zip(self._staging, (x, targets), strict=True):
            staged[: len(flat)], staged[len(flat) :] = values, 0
        places = np.arange(len(flat), dtype=np.int32).reshape(index.shape)
        x, targets = self._inputs(self._staging[0], flat), self._backend.asarray(self._staging[1])
        return Rows(x, targets, places)

    def given_targets(self, index: NDArray[Any]) -> NDArray[Any]:
        """Some rows of ``y``, in its own dtype."""
        return read_rows(self._y, index)

    def _inputs(self, x: Array, numbers: Any) -> Array:
        return _inputs(x, self._runner, self._x.dtype.kind == "f", numbers)
