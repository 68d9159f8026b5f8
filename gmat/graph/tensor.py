"""Tensors name memory that a recorded program will use. They hold no numbers."""

from __future__ import annotations

import math
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from gmat.graph.instructions import Instruction

Array = Any  # NumPy's or CuPy's
Shape = tuple[int, ...]


@dataclass(eq=False)
class Buffer:
    """Flat memory: a lasting ``array``, a ``port`` that each run supplies, or else scratch."""

    size: int
    dtype: np.dtype[Any]
    array: Array | None = None
    port: int | None = None
    stepped: bool = False  # a port with a row for each step of a run
    samples: int = 0  # if it holds a batch: see ``ops.mark_batch``

    @property
    def is_scratch(self) -> bool:
        return self.array is None and self.port is None

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize


@dataclass(frozen=True)
class Tensor:
    """A row-major stretch of a buffer."""

    graph: Graph = field(repr=False)
    buffer: Buffer
    shape: Shape
    offset: int = 0

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.buffer.dtype

    def reshape(self, shape: Shape) -> Tensor:
        assert math.prod(shape) == self.size, (self.shape, shape)
        return replace(self, shape=shape)

    def part(self, offset: int, shape: Shape = ()) -> Tensor:
        """The numbers from ``offset`` on, as a tensor of ``shape``."""
        assert 0 <= offset <= self.size - math.prod(shape), (self.shape, offset, shape)
        return replace(self, shape=shape, offset=self.offset + offset)

    def same_memory(self, other: Tensor) -> bool:
        return self.buffer is other.buffer and (self.offset, self.size) == (
            other.offset,
            other.size,
        )

    def overlaps(self, other: Tensor) -> bool:
        return (
            self.buffer is other.buffer
            and self.offset < other.offset + other.size
            and other.offset < self.offset + self.size
        )


class Graph:
    """The instructions recorded so far, and the source of the tensors that they work on."""

    def __init__(self, backend: Any) -> None:
        self.backend = backend
        self.instructions: list[Instruction] = []
        self.ports: list[Buffer] = []
        self.allows_bf16 = False  # for the products that are recorded: see ``Product``
        self._stored: dict[int, Tensor] = {}

    def scratch(self, shape: Shape, dtype: Any) -> Tensor:
        """Memory that one instruction writes, and that means nothing after the step."""
        return Tensor(self, Buffer(math.prod(shape), np.dtype(dtype)), shape)

    def stored(self, array: Array) -> Tensor:
        """A contiguous array of the backend's. Pass whole arrays, and cut the tensor."""
        if id(array) not in self._stored:
            buffer = Buffer(array.size, array.dtype, array=array)
            self._stored[id(array)] = Tensor(self, buffer, array.shape)
        return self._stored[id(array)]

    def constant(self, values: Any, dtype: Any) -> Tensor:
        return self.stored(self.backend.asarray(np.array(values, dtype, order="C")))

    def argument(self, shape: Shape, dtype: Any) -> Tensor:
        """The next argument of ``Program.run``: an array of the backend's, used where it lies."""
        return self._port(shape, dtype, stepped=False)

    def table(self, shape: Shape, dtype: Any) -> Tensor:
        """The next argument of ``Program.run``: a NumPy array with one ``shape`` for each step."""
        return self._port(shape, dtype, stepped=True)

    def _port(self, shape: Shape, dtype: Any, stepped: bool) -> Tensor:
        buffer = Buffer(math.prod(shape), np.dtype(dtype), port=len(self.ports), stepped=stepped)
        self.ports.append(buffer)
        return Tensor(self, buffer, shape)
