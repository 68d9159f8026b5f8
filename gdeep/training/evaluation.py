"""Passes over a data set that train nothing. Each rank takes its share of the rows."""

import math
from collections import Counter
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from gdeep.data.dataset import Dataset, read_rows
from gdeep.distributed import World
from gdeep.layers.inputs import require_finite, require_finite_output
from gdeep.layers.losses import Loss
from gdeep.layers.runner import Runner
from gdeep.training.feeding import Feeder, share
from gdeep.training.metrics import Evaluation, Moments, Tally
from gmat.graph import ops
from gmat.graph.tensor import Graph

_NUMBERS_AT_ONCE = 1 << 20  # in the arrays that NumPy works on


def evaluate(feeder: Feeder, runner: Runner, loss: Loss, world: World) -> Evaluation:
    with world.together():
        mine = share(len(feeder), world.rank, world.size)
        size = min(runner.rows_at_once(), feeder.rows_at_once)
        most = min(feeder.rows_at_once, _NUMBERS_AT_ONCE // math.prod(runner.output_shape))
        tallies = (_tally(feeder, i, runner, loss) for i in _pieces(mine, size, most))
        tally = sum(tallies, Tally())
    return Evaluation(sum(world.allgather(tally), Tally()))


def _pieces(rows: range, size: int, most: int) -> Iterator[NDArray[np.int64]]:
    """``rows`` as (pieces, size) tables of about ``most`` rows each, and then what is left over."""
    while rows:
        size = min(size, len(rows))
        count = max(1, min(most, len(rows)) // size) * size
        yield np.arange(rows.start, rows.start + count).reshape(-1, size)
        rows = rows[count:]


def _tally(feeder: Feeder, index: NDArray[np.int64], runner: Runner, loss: Loss) -> Tally:
    rows = feeder.fetch(index)

    def record(graph: Graph) -> None:
        x, targets = rows.record(graph, runner.input_dtype)
        forward = runner.forward(x, loss=loss)
        terms = forward.terms(loss, targets)
        for tensor in (forward.output, targets, terms.loss, terms.weight):
            ops.assign(graph.table(tensor.shape, tensor.dtype), tensor)

    widths = math.prod(runner.output_shape), rows.targets.shape[1], 1, 1
    tables = [np.empty((rows.places.size, width), runner.weights.dtype) for width in widths]
    runner.programs.get(("evaluate", loss, rows.key), record).run(len(rows.places), *rows, *tables)
    output, targets, losses, weights = tables
    require_finite_output(output, index.ravel())
    sums = float(losses.sum(dtype=np.float64)), float(weights.sum(dtype=np.float64))
    if not loss.classifies:
        # Not against `targets`: rounding those to float32 can hide all their spread.
        exact = feeder.given_targets(index.ravel()).reshape(output.shape).astype(np.float64)
        return Tally(*sums, targets=Moments.of(exact), errors=np.square(output - exact).sum(axis=0))
    true, predicted, classes = loss.classes(output, targets)
    pairs, counts = np.unique(true.astype(np.int64) * classes + predicted, return_counts=True)
    return Tally(*sums, classes, Counter(dict(zip(pairs.tolist(), counts.tolist(), strict=True))))


def input_statistics(data: Dataset, world: World) -> tuple[list[float], list[float]]:
    """The mean and standard deviation along the last axis of ``x``; 1 where that is constant."""
    with world.together():
        mine, moments = share(len(data), world.rank, world.size), Moments()
        size = max(1, _NUMBERS_AT_ONCE // math.prod(data.x.shape[1:]))
        for (index,) in _pieces(mine, size, size):
            x = read_rows(data.x, index)
            require_finite(np.isfinite(x).reshape(len(x), -1).all(axis=1), "x", index)
            moments += Moments.of(x.reshape(-1, x.shape[-1]))
    total = sum(world.allgather(moments), Moments())
    deviation = np.sqrt(total.squares / total.count)
    # What differs only by rounding is constant too.
    is_constant = deviation <= 4 * np.finfo(np.float64).eps * abs(total.mean)
    return total.mean.tolist(), np.where(is_constant, 1, deviation).tolist()
