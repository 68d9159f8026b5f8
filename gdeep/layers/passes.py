"""Recording one pass through the layers, forwards and back."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from typing import Any

from numpy.typing import NDArray

from gdeep.layers.base import BuiltinLayer
from gdeep.layers.network import Node, Slot, Slots
from gdeep.layers.own_layers import NumPyCalls
from gmat.graph import ops
from gmat.graph.tensor import Shape, Tensor


@dataclass(frozen=True)
class Batch:
    """The global batch that a pass takes its rows from."""

    rows: int
    noise_key: Tensor
    training: bool = False
    sum_in_place: Callable[[NDArray[Any]], None] | None = None  # over ranks, if there are several


@dataclass
class Pass:
    """After ``backward``, ``grads`` has a tensor for each parameter that is not frozen."""

    params: Tensor
    state: Tensor
    batch: Batch
    frozen: Collection[int] = ()
    grads: dict[Slot, Tensor] = field(default_factory=dict)
    new_state: dict[Slot, Tensor] = field(default_factory=dict)


def _views(flat: Tensor, group: Slots) -> list[Tensor]:
    return [flat.part(slot.offset, slot.shape) for slot in group.slots]


class Context:
    """The ``ctx`` of one layer in one pass."""

    def __init__(self, node: Node, whole: Pass) -> None:
        self.node = node
        self.batch = whole.batch
        self.batch_rows = whole.batch.rows
        self.is_frozen = node.place[0] in whole.frozen
        # A frozen layer's state stands still too.
        self.training = whole.batch.training and not (self.is_frozen and node.state.slots)
        self.params = _views(whole.params, node.params)
        self.state = _views(whole.state, node.state)
        self.new_state: Sequence[Tensor] = ()
        self.branch = Chain(node.branch, whole)

    def uniform(self, shape: Shape) -> ops.Generated:
        return ops.uniform(self.batch.noise_key, self.node.number, shape)

    def sum_over_ranks(self, mine: Tensor) -> Tensor:
        sum_in_place = self.batch.sum_in_place
        if sum_in_place is None:
            return mine

        def call(reads: list[Any], writes: list[Any]) -> None:
            writes[0][...] = reads[0]
            sum_in_place(writes[0])

        total = mine.graph.scratch(mine.shape, mine.dtype)
        ops.host_call(mine.graph, call, [mine], [total])
        return total


class Chain:
    """Layers, one after another."""

    def __init__(self, nodes: Sequence[Node], whole: Pass) -> None:
        self._whole = whole
        self._contexts = [Context(node, whole) for node in nodes]
        self._saved: list[Any] = []

    def forward(self, x: Tensor) -> Tensor:
        for ctx in self._contexts:
            x, saved = _recorder(ctx.node).forward(ctx.params, x, ctx)
            x = ops.cast(x, self._whole.params.dtype)  # Standardize works in float64
            self._saved.append(saved)
            self._whole.new_state.update(zip(ctx.node.state.slots, ctx.new_state, strict=False))
        return x

    def backward(self, dy: Tensor) -> Tensor:
        for ctx in reversed(self._contexts):
            dy, grads = _recorder(ctx.node).backward(ctx.params, self._saved.pop(), dy, ctx)
            if not ctx.is_frozen:
                self._whole.grads.update(zip(ctx.node.params.slots, grads, strict=True))
        return dy


def _recorder(node: Node) -> BuiltinLayer:
    return node.layer if isinstance(node.layer, BuiltinLayer) else NumPyCalls(node)
