"""Where a step stores its gradients, and how it sums them over ranks."""

from collections.abc import Callable, Hashable, Sequence
from typing import Any, Protocol

from numpy.typing import NDArray

from gmat.graph import ops
from gmat.graph.tensor import Array, Graph, Tensor


class Gradients(Protocol):
    mine: Array  # flat, for this rank's own

    def prepare(self, layout: Hashable) -> None:
        """Before steps. Places in `mine` that steps of this `layout` never write then hold 0."""

    def record_sum(self, graph: Graph, edges: Sequence[int]) -> Tensor:
        """A tensor laid out like `mine`, which from `edges[0]` on holds the sum over ranks.

        `edges` are the rising places where it may be cut, so that later parts travel first.
        """


class PrivateGradients(Gradients):
    """In the backend's own memory, summed by one allreduce if there are several ranks."""

    def __init__(self, zeros: Array, sum_in_place: Callable[[NDArray[Any]], None] | None) -> None:
        self.mine, self._sum_in_place = zeros, sum_in_place
        self._layout: Hashable = None

    def prepare(self, layout: Hashable) -> None:
        if layout != self._layout:
            self._layout = layout
            self.mine[...] = 0

    def record_sum(self, graph: Graph, edges: Sequence[int]) -> Tensor:
        flat = graph.stored(self.mine)
        if sum_in_place := self._sum_in_place:
            travelling = [flat.part(edges[0], (flat.size - edges[0],))]
            ops.host_call(graph, lambda _, writes: sum_in_place(writes[0]), travelling, travelling)
        return flat
