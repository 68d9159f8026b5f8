"""A model's arrays: two flat buffers, which move to the backend when they are first used."""

import math
import threading
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gdeep.errors import InputError
from gdeep.layers.network import Network, Node, Slot, walk
from gmat import backends
from gmat.graph.tensor import Array


@dataclass(frozen=True)
class Entry:
    """One array of ``get_weights``."""

    node: Node
    slot: Slot
    is_state: bool


class Weights:
    def __init__(
        self, network: Network, dtype: np.dtype[Any], arrays: Sequence[Any] | None
    ) -> None:
        """Start from ``arrays``, or without them from the network's initial ones."""
        self.dtype = dtype
        self.entries = [
            Entry(node, slot, group is node.state)
            for node in walk(network.nodes)
            for group in (node.params, node.state)
            for slot in group.slots
        ]
        self._sizes = network.params_size, network.state_size
        self._backend: backends.Backend | None = None
        self._moving = threading.Lock()
        if arrays is None:
            arrays = [network.initial[entry.slot] for entry in self.entries]
        self._buffers: list[Array] = self._flatten(arrays)
        network.initial.clear()

    @cached_property
    def count(self) -> int:
        """The number of parameters."""
        return sum(math.prod(e.slot.shape) for e in self.entries if not e.is_state)

    @property
    def backend(self) -> backends.Backend:
        # Not before now, since a rank must first have learnt which GPU is its own.
        if self._backend is None:
            with self._moving:
                if self._backend is None:
                    backend = backends.active()
                    self._buffers = [backend.asarray(buffer) for buffer in self._buffers]
                    self._backend = backend
        return self._backend

    @property
    def buffers(self) -> list[Array]:
        """The parameters and the state, on the backend."""
        _ = self.backend  # which moves them there
        return self._buffers

    def are_finite(self) -> bool:
        xp = self.backend.xp
        return all(bool(xp.isfinite(buffer).all()) for buffer in self.buffers)

    def get(self) -> list[NDArray[Any]]:
        return [view.copy() for view in self.views()]

    def views(self) -> list[NDArray[Any]]:
        """The arrays of ``get`` without a copy, so the next step may change them."""
        backend = self._backend or backends.Backend()
        return self.unflatten(*map(backend.to_numpy, self._buffers))

    def unflatten(self, params: NDArray[Any], state: NDArray[Any]) -> list[NDArray[Any]]:
        """Views of flat NumPy buffers, in the order of ``entries``."""
        return [
            (state if e.is_state else params)[e.slot.span].reshape(e.slot.shape)
            for e in self.entries
        ]

    def set(self, arrays: Sequence[Any]) -> None:
        backend = self._backend or backends.Backend()
        for buffer, values in zip(self._buffers, self._flatten(arrays), strict=True):
            buffer[...] = backend.asarray(values)

    def _flatten(self, arrays: Sequence[Any]) -> list[NDArray[Any]]:
        if not isinstance(arrays, list | tuple) or len(arrays) != len(self.entries):
            came = len(arrays) if isinstance(arrays, list | tuple) else type(arrays).__name__
            raise InputError(f"the model needs a list of {len(self.entries)} arrays but got {came}")
        checked = [self._check(i, array) for i, array in enumerate(arrays)]
        buffers = [backends.Backend().zeros(size, self.dtype) for size in self._sizes]
        for entry, array in zip(self.entries, checked, strict=True):
            buffers[entry.is_state][entry.slot.span] = array.reshape(-1)
        return buffers

    def _check(self, index: int, array: Any) -> NDArray[Any]:
        entry = self.entries[index]
        name = f"weight array {index}, of {entry.node.name},"
        try:
            with np.errstate(over="ignore"):
                values: NDArray[Any] = np.asarray(array).astype(
                    self.dtype, casting="same_kind", copy=False
                )
        except (TypeError, ValueError) as error:
            raise InputError(f"{name} must hold real numbers: {error}") from None
        if values.shape != entry.slot.shape:
            raise InputError(f"{name} must have shape {entry.slot.shape} but has {values.shape}")
        if not np.isfinite(values).all():
            raise InputError(f"{name} holds NaN or infinity as {self.dtype}")
        return values
