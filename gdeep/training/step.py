"""The one training step: forward, backward, sync, clip, update.

Gradients are sums over rows until the update divides them by the batch's total weight. So the
shares of ranks, and the pieces of a share, simply add up.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray

import gmat
from gdeep.distributed import World
from gdeep.distributed.gradients import Gradients
from gdeep.errors import InputError
from gdeep.layers.activations import Activation
from gdeep.layers.losses import Loss
from gdeep.layers.network import Slot, walk
from gdeep.layers.passes import Batch
from gdeep.layers.runner import Runner
from gdeep.training.feeding import Rows
from gdeep.training.optimizers import Optimizer
from gmat.formula.functions import row_sum
from gmat.graph import ops
from gmat.graph.cache import ProgramCache
from gmat.graph.tensor import Graph, Tensor
from gmat.noise import noise_keys

# A step's totals over the global batch: see ``Terms``. They travel behind the gradients.
LOSS, WEIGHT, HITS = range(3)
_TOTALS = 3
_NORM_COLUMNS = 1024  # squares are summed in rows of this many

SMALLER_BATCH = "lower the batch size (batch_size), or set piece_size"


@dataclass(frozen=True)
class Recipe:
    """The settings of a step."""

    optimizer: Optimizer
    loss: Loss
    seed: int
    clip_norm: float | None
    piece_size: int | None
    precision: str


@dataclass
class _Sums:
    """What one rank's rows add to a step."""

    grads: dict[Slot, Tensor]
    totals: list[Tensor]
    new_state: dict[Slot, Tensor]
    all_grads: Tensor | None = None  # where they are stored: as one table, with 0 between them


class Stepper:
    """Holds the optimizer's slots, and records and replays the step."""

    def __init__(self, runner: Runner, recipe: Recipe, world: World) -> None:
        self.recipe, self._runner, self._world = recipe, runner, world
        backend, size, dtype = runner.backend, runner.network.params_size, runner.weights.dtype
        self.slots = [backend.zeros(size, dtype) for _ in range(recipe.optimizer.slots)]
        self._programs = ProgramCache(backend)
        # 0, or NaN from the first step whose loss was not finite. Nothing is committed after
        # that, so many steps can run before anyone looks.
        self._fault = backend.zeros(1, dtype)
        self._totals_at = -(-size // _NORM_COLUMNS) * _NORM_COLUMNS
        # What the user wrote may have a finite value and no finite slope, as sqrt has at 0.
        self._checks_gradients = runner.network.has_own_layers or any(
            isinstance(node.layer, Activation) for node in walk(runner.network.nodes)
        )
        # Where nothing stands between a gradient and its update, the two are fused instead.
        self._stores_gradients = bool(
            world.size > 1 or recipe.clip_norm or recipe.piece_size or self._checks_gradients
        )

    @cached_property
    def _gradients(self) -> Gradients:
        """Collective, so it waits for the first ``run``."""
        runner = self._runner
        return self._world.gradients(
            runner.backend, self._totals_at + _TOTALS, runner.weights.dtype
        )

    def run(
        self,
        rows: Rows,
        steps: range,
        factors: NDArray[Any],
        batch: tuple[int, int],
        frozen: frozenset[int],
        totals: NDArray[Any],
    ) -> None:
        """Take ``steps``, one for each row of ``rows.places`` and of the optimizer's ``factors``.

        ``batch`` is the global batch's number of rows, and where this rank's begin in it. Each step
        fills its row of ``totals``. From the first whose loss is not finite, none changes anything.
        A gradient that is not finite counts as such a loss, if it is clipped or from a user's code.
        """
        if self._stores_gradients:
            # A frozen layer's last gradient must not count towards the norm.
            self._gradients.prepare(frozen)
        batch_rows, first_row = batch
        keys = noise_keys(self.recipe.seed, np.arange(steps.start, steps.stop), first_row)
        self._fault[...] = 0
        if self.recipe.piece_size:
            for i in range(len(steps)):
                self._add_up_pieces(
                    rows._replace(places=rows.places[i]), keys[i], batch_rows, frozen
                )
                self._update_from_pieces(factors[i], totals[i], frozen)
        else:

            def record(graph: Graph) -> None:
                sums = self._record_sums(graph, rows, batch_rows, frozen)
                if self._stores_gradients:
                    for target, value in self._flat_pairs(graph, sums):
                        ops.assign(target, value)
                    sums = self._record_sync(graph, frozen, sums.new_state)
                self._record_update(graph, sums, factors.shape[1])

            program = self._programs.get((rows.key, batch_rows, frozen), record)
            program.run(len(steps), *rows, keys, factors, totals)

    def _add_up_pieces(
        self, rows: Rows, key: NDArray[Any], batch_rows: int, frozen: frozenset[int]
    ) -> None:
        self._gradients.mine[...] = 0
        size = self.recipe.piece_size or 1
        for start in range(0, len(rows.places), size):
            piece = rows._replace(places=rows.places[None, start : start + size])

            def record(graph: Graph, piece: Rows = piece) -> None:
                sums = self._record_sums(graph, piece, batch_rows, frozen)
                for target, value in self._flat_pairs(graph, sums):
                    ops.apply(lambda value, total: value + total, value, target, out=target)

            piece_key = key + np.array([0, 0, start], key.dtype)
            self._programs.get((piece.key, frozen), record).run(1, *piece, piece_key)

    def _update_from_pieces(
        self, factors: NDArray[Any], totals: NDArray[Any], frozen: frozenset[int]
    ) -> None:
        def record(graph: Graph) -> None:
            self._record_update(graph, self._record_sync(graph, frozen, {}), len(factors))

        self._programs.get(frozen, record).run(1, factors, totals)

    def _record_sums(
        self, graph: Graph, rows: Rows, batch_rows: int, frozen: frozenset[int]
    ) -> _Sums:
        loss, graph.allows_bf16 = self.recipe.loss, self.recipe.precision == "bf16"
        x, targets = rows.record(graph, self._runner.input_dtype)
        sum_in_place = self._world.allreduce_in_place if self._world.size > 1 else None
        batch = Batch(
            batch_rows,
            graph.table((3,), np.uint32),
            training=True,
            sum_in_place=_refuse_in_pieces if self.recipe.piece_size else sum_in_place,
        )
        forward = self._runner.forward(x, batch, loss, frozen)
        dy, *per_row = forward.terms(loss, targets)
        totals = [ops.column_sums(term) for term in per_row]
        forward.backward(dy)
        return _Sums(forward.whole.grads, totals, forward.whole.new_state)

    def _flat_pairs(self, graph: Graph, sums: _Sums) -> list[tuple[Tensor, Tensor]]:
        """Each of the sums, after its place in the flat buffer."""
        flat = graph.stored(self._gradients.mine)
        pairs = [(flat.part(slot.offset, slot.shape), grad) for slot, grad in sums.grads.items()]
        return pairs + [
            (flat.part(self._totals_at + i, (1,)), t) for i, t in enumerate(sums.totals)
        ]

    def _record_sync(
        self, graph: Graph, frozen: frozenset[int], new_state: dict[Slot, Tensor]
    ) -> _Sums:
        nodes = walk(self._runner.network.nodes)
        slots = [
            slot for node in nodes if node.place[0] not in frozen for slot in node.params.slots
        ]
        first_row = (slots[0].offset if slots else self._totals_at) // _NORM_COLUMNS
        start = first_row * _NORM_COLUMNS
        edges = sorted({start, *(slot.offset for slot in slots[1:])})
        flat = self._gradients.record_sum(graph, edges)
        return _Sums(
            {slot: flat.part(slot.offset, slot.shape) for slot in slots},
            [flat.part(self._totals_at + i, (1,)) for i in range(_TOTALS)],
            new_state,
            flat.part(start, (self._totals_at // _NORM_COLUMNS - first_row, _NORM_COLUMNS)),
        )

    def _record_update(self, graph: Graph, sums: _Sums, factor_count: int) -> None:
        params, state = map(graph.stored, self._runner.weights.buffers)
        table = graph.table((factor_count,), params.dtype)
        factors = [table.part(i) for i in range(factor_count)]
        report = graph.table((_TOTALS,), params.dtype)

        scale = ops.apply(lambda weight: gmat.where(weight > 0, 1 / weight, 0), sums.totals[WEIGHT])
        loss, fault = sums.totals[LOSS], graph.stored(self._fault)
        if self._world.size == 1 and self._runner.network.has_own_layers:
            # A user's layer may raise. Host calls keep their order, so behind this one no update
            # can begin before the last `backward` has returned.
            ops.host_call(graph, lambda *_: None, [fault], [fault])
        if self.recipe.clip_norm:
            scale, loss = _record_clipping(sums, scale, self.recipe.clip_norm)
        elif self._checks_gradients:
            loss = _record_check(sums)
        ops.apply_many(
            lambda loss, fault: (fault + loss * 0, fault + loss),
            loss,
            fault,
            out=[fault, report.part(LOSS, (1,))],
        )
        for i in (WEIGHT, HITS):
            ops.assign(report.part(i, (1,)), sums.totals[i])

        def commit(g: Any, scale: Any, fault: Any, w: Any, *slots_and_factors: Any) -> list[Any]:
            new = self.recipe.optimizer.update(w, g * scale, *slots_and_factors)
            old = w, *slots_and_factors
            return [gmat.where(fault == 0, a, b) for a, b in zip(new, old, strict=False)]

        buffers = [params, *map(graph.stored, self.slots)]
        for slot, grad in sums.grads.items():
            kept = [buffer.part(slot.offset, slot.shape) for buffer in buffers]
            ops.apply_many(commit, grad, scale.part(0), fault.part(0), *kept, *factors, out=kept)
        for slot, new in sums.new_state.items():
            old = state.part(slot.offset, slot.shape)
            ops.apply(
                lambda a, b, fault: gmat.where(fault == 0, a, b), new, old, fault.part(0), out=old
            )


def _record_clipping(sums: _Sums, scale: Tensor, limit: float) -> list[Tensor]:
    """The scale that keeps the norm within ``limit``, and a loss that is NaN if none can."""
    assert sums.all_grads is not None
    squares = ops.apply(lambda g, scale: row_sum((g * scale) ** 2), sums.all_grads, scale.part(0))

    def clipped(square: Any, scale: Any, loss: Any) -> tuple[Any, Any]:
        return scale * gmat.minimum(limit / (gmat.sqrt(square) + 1e-6), 1), loss + square * 0

    return ops.apply_many(clipped, ops.column_sums(squares), scale, sums.totals[LOSS])


def _record_check(sums: _Sums) -> Tensor:
    """The loss, or NaN if a gradient is not finite."""
    assert sums.all_grads is not None
    zeros = ops.apply(lambda g: row_sum(g * 0), sums.all_grads)
    return ops.apply(lambda loss, zero: loss + zero, sums.totals[LOSS], ops.column_sums(zeros))


def _refuse_in_pieces(_: Any) -> NoReturn:
    raise InputError("a layer that calls sum_over_ranks needs the whole batch; drop piece_size")
