"""Running a model on one rank: the recording that all uses share, and the programs that infer."""

import math
from collections.abc import Callable, Collection, Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gdeep import checks
from gdeep.errors import InputError
from gdeep.layers.basic import Dropout, Flatten
from gdeep.layers.inputs import (
    checked_inputs,
    readable_dtype,
    require_finite,
    require_finite_output,
)
from gdeep.layers.losses import Loss, Terms
from gdeep.layers.network import Network, Node, walk
from gdeep.layers.normalization import Standardize
from gdeep.layers.passes import Batch, Chain, Pass
from gdeep.layers.weights import Weights
from gmat.formula.functions import row_sum
from gmat.graph import ops
from gmat.graph.cache import ProgramCache
from gmat.graph.tensor import Array, Graph, Tensor

_FEWER_ROWS = "pass fewer rows at a time"


@dataclass
class Forward:
    """A recorded forward pass."""

    whole: Pass
    chain: Chain
    output: Tensor

    def terms(self, loss: Loss, target: Tensor) -> Terms:
        rows, *shape = self.output.shape
        return loss.record(self.output.reshape((rows, math.prod(shape))), target)

    def backward(self, dy: Tensor) -> Tensor:
        return self.chain.backward(dy.reshape(self.output.shape))


class Runner:
    def __init__(self, network: Network, weights: Weights) -> None:
        self.network, self.weights = network, weights
        self.backend = weights.backend
        self.programs = ProgramCache(self.backend)
        self.input_shape = network.nodes[0].input_shape
        self.output_shape = network.nodes[-1].output_shape
        is_wide = isinstance(network.nodes[0].layer, Standardize)
        self.input_dtype: np.dtype[Any] = np.dtype(np.float64) if is_wide else weights.dtype
        # Fusion leaves about one array for each layer that changes the shape or has weights.
        sizes = [
            math.prod(node.output_shape)
            for node in walk(network.nodes)
            if node.params.slots or node.input_shape != node.output_shape
        ]
        self._row_bytes = (math.prod(self.input_shape) + sum(sizes)) * weights.dtype.itemsize

    def rows_at_once(self, copies: int = 1) -> int:
        """How many rows to work on together, where each needs ``copies`` of the activations."""
        weight_bytes = self.weights.count * self.weights.dtype.itemsize
        return self.backend.piece_rows(self._row_bytes * copies, weight_bytes)

    def forward(
        self,
        x: Tensor,
        batch: Batch | None = None,
        loss: Loss | None = None,
        frozen: Collection[int] = (),
    ) -> Forward:
        """Record a forward pass, up to where ``loss`` takes over. With no ``batch`` it infers."""
        graph, nodes = x.graph, self.network.nodes
        if loss is not None and isinstance(nodes[-1].layer, loss.absorbs):
            nodes = nodes[:-1]
        params, state = map(graph.stored, self.weights.buffers)
        whole = Pass(params, state, batch or self.fixed_batch(x, training=False), frozen)
        chain = Chain(nodes, whole)
        return Forward(whole, chain, chain.forward(ops.cast(x, self.input_dtype)))

    def fixed_batch(self, x: Tensor, training: bool) -> Batch:
        """A batch of this rank's alone, whose random numbers are the same each time."""
        return Batch(x.shape[0], x.graph.constant((0, 0, 0), np.uint32), training)

    def predict(self, x: Any) -> NDArray[Any]:
        x = checked_inputs(x, self.input_shape)
        rows = len(x)
        result = np.empty((rows, *self.output_shape), self.weights.dtype)
        size = self.rows_at_once() if rows > 1 else 1
        for start in range(0, rows, size):
            output = result[start : start + size]
            self._run("predict", self._record_prediction, x[start : start + size], start, output)
            require_finite_output(output, range(start, rows))
        return result

    def _record_prediction(self, graph: Graph, x: Tensor) -> None:
        output = self.forward(x).output
        ops.assign(graph.table(output.shape, output.dtype), output)

    def jacobian(self, x: Any) -> NDArray[Any]:
        x = checked_inputs(x, self.input_shape)
        outputs, dtype = math.prod(self.output_shape), self.weights.dtype
        result = np.empty((len(x), outputs, *self.input_shape), dtype)

        def record(graph: Graph, x: Tensor) -> None:
            forward = self.forward(x)
            flat = forward.output.reshape((x.shape[0], outputs))
            chosen, column = graph.table((), np.int32), ops.column_index(outputs)
            dy = ops.apply(lambda _, column, chosen: column == chosen, flat, column, chosen)
            ops.assign(graph.table(x.shape, dtype), forward.backward(dy))

        size, each_output = self.rows_at_once(2 + outputs), np.arange(outputs, dtype=np.int32)
        for start in range(0, len(x), size):
            piece = x[start : start + size]
            by_output = np.empty((outputs, *piece.shape), dtype)
            self._run("jacobian", record, piece, start, each_output, by_output, steps=outputs)
            result[start : start + size] = by_output.swapaxes(0, 1)
        return result.reshape((len(x), *self.output_shape, *self.input_shape))

    def value_and_grad(
        self, x: Any, y: Any, loss: Loss, training: bool
    ) -> tuple[float, list[NDArray[Any]]]:
        x, y = checked_inputs(x, self.input_shape), checks.rows("y", y)
        checks.same_length(x, y)
        checks.some_rows(len(x))
        check_loss(loss, self.network)
        dtype, size = self.weights.dtype, self.network.params_size
        targets = loss.targets(self.backend.to_numpy(y[:]), self.output_shape, dtype, range(len(y)))

        def record(graph: Graph, x: Tensor) -> None:
            forward = self.forward(x, self.fixed_batch(x, training), loss)
            terms = forward.terms(loss, graph.table(targets.shape, dtype))
            forward.backward(terms.dy)
            flat = graph.argument((size + 2,), dtype)
            for slot, grad in forward.whole.grads.items():
                ops.assign(flat.part(slot.offset, slot.shape), grad)
            for i, per_row in enumerate((terms.loss, terms.weight)):
                ops.assign(flat.part(size + i, (1,)), ops.column_sums(per_row))

        sums = self.backend.zeros(size + 2, dtype)
        self._run(("gradient", loss, training, targets.shape), record, x[:], 0, targets, sums)
        means = self.backend.to_numpy(sums)
        means /= means[-1] or 1
        return float(means[-2]), self.weights.unflatten(
            means, np.zeros(self.network.state_size, dtype)
        )

    def _run(
        self,
        key: Hashable,
        record: Callable[[Graph, Tensor], None],
        piece: Array,
        first_row: int,
        *ports: Array,
        steps: int = 1,
    ) -> None:
        """Run ``record(graph, x)`` on some rows, and check on the way that they are finite."""
        rows, has_floats = len(piece), piece.dtype.kind == "f"
        if has_floats:
            zero_or_nan = np.zeros((steps, rows), np.float32)
            ports = zero_or_nan, *ports

        def record_with_check(graph: Graph) -> None:
            x = graph.argument(piece.shape, piece.dtype)
            ops.mark_batch(x)
            if has_floats:
                flat, checked = x.reshape((rows, x.size // rows)), graph.table((rows,), np.float32)
                ops.apply(lambda x: row_sum(x * 0), flat, dtype=self.input_dtype, out=checked)
            record(graph, x)

        with self.backend.memory_errors(_FEWER_ROWS):
            piece = self.backend.asarray(piece, readable_dtype(piece, self.input_dtype))
            program = self.programs.get((key, rows, piece.dtype, has_floats), record_with_check)
            program.run(steps, piece, *ports)
        if has_floats and np.count_nonzero(zero_or_nan):
            require_finite(zero_or_nan[0] == 0, "x", range(first_row, first_row + rows))


def output_node(network: Network) -> Node:
    """The last layer that decides what the outputs mean."""
    deciding = [node for node in network.nodes if not isinstance(node.layer, Flatten | Dropout)]
    return (deciding or network.nodes)[-1]


def check_loss(loss: Any, network: Network) -> None:
    if not isinstance(loss, Loss):
        raise InputError(f"loss must be one such as gdeep.CrossEntropy() but is {loss!r:.60}")
    last, node = network.nodes[-1], output_node(network)
    loss.check_output(last.output_shape)
    if isinstance(node.layer, loss.misreads) and not isinstance(last.layer, loss.absorbs):
        raise InputError(
            f"{type(loss).__name__} would take the probabilities of {node.name} for logits; "
            f"end the model with Dense or with {loss.absorbs[0].__name__}()"
        )
