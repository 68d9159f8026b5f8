"""Moving a run's tables, a row for each step, between the host and fixed places on the device."""

from collections.abc import Sequence
from typing import Any

import cupy
import cupyx
import numpy as np
from numpy.typing import NDArray

from gmat.graph.tensor import Array, Buffer

_ALIGNMENT = 32


def copy_async(target: int, source: int, nbytes: int) -> None:
    runtime = cupy.cuda.runtime
    if nbytes:
        stream = cupy.cuda.get_current_stream().ptr
        runtime.memcpyAsync(target, source, nbytes, runtime.memcpyDefault, stream)


def row_bytes(ports: Sequence[Buffer]) -> int:
    return sum(-(-port.nbytes // _ALIGNMENT) * _ALIGNMENT for port in ports)


class Tables:
    """The tables that travel one way, side by side, so that one copy moves many steps of all."""

    def __init__(self, ports: Sequence[Buffer], most_steps: int) -> None:
        self.starts = {port: row_bytes(ports[:i]) for i, port in enumerate(ports)}
        self.stride = row_bytes(ports)
        self.device = cupy.zeros((most_steps, self.stride), np.uint8)
        self._pinned: NDArray[np.uint8] = np.empty((0, self.stride), np.uint8)

    def view(self, port: Buffer) -> Array:
        """The first step's row, on the device."""
        start = self.starts[port]
        return self.device.reshape(-1)[start : start + port.nbytes].view(port.dtype)

    def reserve(self, steps: int) -> None:
        if len(self._pinned) < steps and self.stride:
            self._pinned = cupyx.empty_pinned((steps, self.stride), np.uint8)

    def pairs(self, steps: int, arrays: Sequence[Any]) -> list[tuple[NDArray[Any], NDArray[Any]]]:
        """The first ``steps`` rows of each caller's table, and of its pinned twin."""
        return [
            (
                arrays[port.port or 0].reshape(-1, port.size)[:steps],
                self._pinned[:steps, start : start + port.nbytes].view(port.dtype),
            )
            for port, start in self.starts.items()
            if port.size
        ]

    def send(self, first: int, steps: int) -> None:
        copy_async(self.device.data.ptr, self._address(first), steps * self.stride)

    def receive(self, first: int, steps: int) -> None:
        copy_async(self._address(first), self.device.data.ptr, steps * self.stride)

    def _address(self, step: int) -> int:
        return int(self._pinned.ctypes.data + step * self.stride)
