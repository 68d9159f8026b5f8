"""A list of layers with every shape inferred and a place for each of their arrays."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from gdeep import checks
from gdeep.errors import InputError
from gdeep.layers.base import BuiltinLayer, Layer
from gmat.graph.tensor import Shape

_ALIGNMENT = 16  # numbers: each array starts on a cache line


@dataclass(frozen=True, eq=False)
class Slot:
    """Where one array lies in a flat buffer."""

    offset: int
    shape: Shape

    @property
    def span(self) -> slice:
        return slice(self.offset, self.offset + math.prod(self.shape))


@dataclass(frozen=True)
class Slots:
    """A layer's parameters or its state, and the keys that it knows them by, if any."""

    slots: tuple[Slot, ...]
    keys: tuple[Any, ...] | None

    def arrange(self, arrays: Sequence[Any]) -> Any:
        """The arrays in the form that the layer's ``init`` gave them."""
        return tuple(arrays) if self.keys is None else dict(zip(self.keys, arrays, strict=True))


@dataclass(frozen=True, eq=False)
class Node:
    layer: Layer
    place: tuple[int, ...]  # its index in the model, then within each layer that holds it
    number: int  # counts all nodes, in order
    input_shape: Shape
    output_shape: Shape
    params: Slots
    state: Slots
    branch: tuple["Node", ...]

    @property
    def name(self) -> str:
        return _name(self.place, self.layer)


def _name(place: tuple[int, ...], layer: Any) -> str:
    return f"layer {'.'.join(map(str, place))} ({type(layer).__name__})"


def walk(nodes: Sequence[Node]) -> Iterator[Node]:
    for node in nodes:
        yield node
        yield from walk(node.branch)


def as_list(group: Any) -> list[Any]:
    """The arrays of a tuple, a list or a dict."""
    if isinstance(group, Mapping):
        return list(group.values())
    if group is None or isinstance(group, tuple | list):
        return list(group or ())
    raise InputError(f"must give its arrays in a tuple, list or dict, not a {type(group).__name__}")


class _ShapesOnly:
    """In place of a generator, for built-in layers whose weights are about to be loaded."""

    def uniform(self, low: float, high: float, shape: Shape) -> Any:
        return np.broadcast_to(0.0, shape)


class Network:
    """Parameters lie in one flat buffer of ``params_size`` numbers, and state in another."""

    def __init__(self, layers: Sequence[Layer], input_shape: Shape, seed: int | None) -> None:
        """Without a ``seed``, ``initial`` has the right shapes and no meaning."""
        self.initial: dict[Slot, Any] = {}
        self._seed = seed
        self._ends = {"params": 0, "state": 0}
        self._count = 0
        self.nodes = self._chain(layers, input_shape, ())
        self.params_size, self.state_size = self._ends.values()
        self.has_own_layers = not all(isinstance(n.layer, BuiltinLayer) for n in walk(self.nodes))

    def _chain(
        self, layers: Sequence[Layer], shape: Shape, parent: tuple[int, ...]
    ) -> tuple[Node, ...]:
        nodes = []
        for index, layer in enumerate(layers):
            nodes.append(self._node(layer, shape, (*parent, index)))
            shape = nodes[-1].output_shape
        return tuple(nodes)

    def _node(self, layer: Layer, shape: Shape, place: tuple[int, ...]) -> Node:
        number, self._count = self._count, self._count + 1
        try:
            _check_is_layer(layer)
            rng: Any = _ShapesOnly()
            if self._seed is not None or not _is_gdeeps(type(layer).init):
                rng = np.random.default_rng([self._seed or 0, number])
            output_shape = checks.shape("its output shape", layer.output_shape(shape))
            made = layer.init(shape, rng)
            if not (isinstance(made, tuple | list) and len(made) == 2):
                raise InputError("must return (params, state) from init")
            params, state = self._place("params", made[0]), self._place("state", made[1])
        except InputError as error:
            raise InputError(f"{_name(place, layer)} {error}") from None
        branch = self._chain(layer.branch, shape, place) if isinstance(layer, BuiltinLayer) else ()
        if branch and branch[-1].output_shape != shape:
            raise InputError(
                f"{_name(place, layer)} needs a branch that keeps its shape {shape} but this one "
                f"gives {branch[-1].output_shape}; match the units or filters, and pad with 'same'"
            )
        return Node(layer, place, number, shape, output_shape, params, state, branch)

    def _place(self, buffer: str, group: Any) -> Slots:
        slots = []
        for array in map(np.asarray, as_list(group)):
            if array.dtype.kind not in "biuf":
                raise InputError(f"must return arrays of real numbers from init, not {array.dtype}")
            slots.append(Slot(self._ends[buffer], array.shape))
            self.initial[slots[-1]] = array
            self._ends[buffer] += -(-array.size // _ALIGNMENT) * _ALIGNMENT
        return Slots(tuple(slots), tuple(group) if isinstance(group, Mapping) else None)


def _is_gdeeps(method: Any) -> bool:
    return str(method.__module__).startswith("gdeep.layers.")


def _check_is_layer(layer: Any) -> None:
    if isinstance(layer, type):
        raise InputError(f"is a class; write {layer.__name__}(...)")
    if not isinstance(layer, Layer):
        raise InputError("is not a layer; derive it from gdeep.Layer")
    methods = type(layer).forward, type(layer).backward
    if isinstance(layer, BuiltinLayer) and not all(map(_is_gdeeps, methods)):
        raise InputError("replaces a built-in layer's forward or backward; derive from gdeep.Layer")
