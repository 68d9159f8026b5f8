"""Users' own layers: their NumPy code runs as host calls between the recorded kernels."""

import itertools
import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gdeep.errors import InputError
from gdeep.layers.base import BuiltinLayer
from gdeep.layers.network import Node, Slots, as_list
from gmat.graph import ops
from gmat.graph.tensor import Shape, Tensor
from gmat.noise import salt_of, uniform_at


class NumPyContext:
    """The ``ctx`` that a user's layer gets."""

    def __init__(
        self,
        node: Node,
        training: bool,
        sum_in_place: Callable[[NDArray[Any]], None] | None,
        x: NDArray[Any],
        key: NDArray[Any],
        state: Any,
    ) -> None:
        self.training = training
        self.state = state
        self.new_state = state.copy() if isinstance(state, dict) else list(state)
        self._salts = (salt_of(node.number, draw) for draw in itertools.count())
        self._rows, self._dtype = len(x), x.dtype
        self._sum_in_place, self._key = sum_in_place, key

    def uniform(self, shape: Shape | int) -> NDArray[Any]:
        """Numbers in [0, 1), new at each step. The nth draw of ``backward`` repeats ``forward``'s.

        The first axis is this rank's rows, which get the same numbers at any rank count. A shape
        that does not begin with the number of rows gets the same numbers on every rank.
        """
        sizes = tuple(map(int, np.atleast_1d(shape)))
        width = math.prod(sizes[1:]) if sizes[:1] == (self._rows,) else 0
        numbers: NDArray[Any] = uniform_at(np, self._key, next(self._salts), width, sizes)
        return numbers.astype(self._dtype)

    def sum_over_ranks(self, array: Any) -> Any:
        """In training, the sum of an array over all ranks; otherwise the array as it is."""
        total = np.array(array, np.result_type(np.asarray(array), np.float32), order="C")
        if self._sum_in_place:
            self._sum_in_place(total)
        return total[()]


class NumPyCalls(BuiltinLayer):
    """Records the host calls that run a user's layer."""

    def __init__(self, node: Node) -> None:
        self._node = node

    def forward(self, params: Any, x: Tensor, ctx: Any) -> tuple[Tensor, Any]:
        node, training = self._node, ctx.training
        saved: list[Any] = [None]  # any Python object, handed from one call to the other

        def call(params: Any, x: NDArray[Any], own: NumPyContext, writes: list[Any]) -> None:
            y, saved[0] = self._pair(node.layer.forward(params, x, own), "(y, saved) from forward")
            self._store("output", [y], writes[:1])
            if training:
                new_state = self._in_order("new_state", own.new_state, node.state)
                self._store("new_state", new_state, writes[1:])

        y = x.graph.scratch((x.shape[0], *node.output_shape), x.dtype)
        ctx.new_state = [x.graph.scratch(s.shape, x.dtype) for s in ctx.state if training]
        self._record(call, x, ctx, [y, *ctx.new_state])
        return y, saved

    def backward(self, params: Any, saved: Any, dy: Tensor, ctx: Any) -> tuple[Tensor, Any]:
        node = self._node

        def call(params: Any, dy: NDArray[Any], own: NumPyContext, writes: list[Any]) -> None:
            result = node.layer.backward(params, saved[0], dy, own)
            dx, grads = self._pair(result, "(dx, grads) from backward")
            self._store("dx", [dx], writes[:1])
            self._store("grads", self._in_order("grads", grads, node.params), writes[1:])

        dx = dy.graph.scratch((dy.shape[0], *node.input_shape), dy.dtype)
        grads = [dy.graph.scratch(param.shape, dy.dtype) for param in params]
        self._record(call, dy, ctx, [dx, *grads])
        return dx, grads

    def _record(self, call: Callable[..., None], x: Tensor, ctx: Any, writes: list[Tensor]) -> None:
        node, training, sum_in_place = self._node, ctx.training, ctx.batch.sum_in_place

        def on_host(reads: list[Any], writes: list[Any]) -> None:
            # The layer may change or keep its input, but must not change the weights.
            x, key, *arrays = reads[0].copy(), reads[1], *map(_read_only, reads[2:])
            count = len(node.params.slots)
            state = node.state.arrange(arrays[count:])
            own = NumPyContext(node, training, sum_in_place, x, key, state)
            try:
                call(node.params.arrange(arrays[:count]), x, own, writes)
                kept = partial(_is_same, arrays[count:])
                if training and not kept(own.state) and kept(own.new_state):
                    raise InputError(f"{node.name} set ctx.state, which is lost; set ctx.new_state")
            except Exception as error:
                why = ": it must accept that, as a batch can be smaller than the number of ranks"
                error.add_note(f"in {node.name}, which got {len(x)} rows{'' if len(x) else why}")
                raise

        ops.host_call(x.graph, on_host, [x, ctx.batch.noise_key, *ctx.params, *ctx.state], writes)

    def _pair(self, result: Any, wanted: str) -> Any:
        if not (isinstance(result, tuple | list) and len(result) == 2):
            raise InputError(f"{self._node.name} must return {wanted}")
        return result

    def _in_order(self, what: str, group: Any, slots: Slots) -> list[Any]:
        if isinstance(group, Mapping) and slots.keys is not None:
            if set(group) != set(slots.keys):
                raise InputError(
                    f"{self._node.name} must give {what} with the keys {list(slots.keys)}, as its "
                    f"init did, but gave {list(group)}"
                )
            return [group[key] for key in slots.keys]
        try:
            return as_list(group)
        except InputError as error:
            raise InputError(f"{self._node.name} {error}") from None

    def _store(self, what: str, values: Sequence[Any], targets: Sequence[NDArray[Any]]) -> None:
        came, wanted = [np.shape(value) for value in values], [target.shape for target in targets]
        if came != wanted:
            raise InputError(
                f"{self._node.name} must give {what} of shapes {wanted} but gave {came}"
            )
        for value, target in zip(values, targets, strict=True):
            target[...] = value


def _is_same(arrays: list[Any], group: Any) -> bool:
    return list(map(id, as_list(group))) == list(map(id, arrays))


def _read_only(array: NDArray[Any]) -> NDArray[Any]:
    view = array.view()
    view.flags.writeable = False
    return view
