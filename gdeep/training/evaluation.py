"""Passes over a data set that train nothing. Each rank takes its share of the rows."""

import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gdeep import checks
from gdeep.data.dataset import Dataset, read_rows
from gdeep.data.dealing import share
from gdeep.distributed import World
from gdeep.errors import DivergedError, InputError
from gdeep.layers.inputs import require_finite, require_finite_output
from gdeep.layers.losses import Loss
from gdeep.layers.runner import Runner
from gdeep.training import schemas
from gdeep.training.feeding import Feeder
from gdeep.training.learner import Learner
from gdeep.training.metrics import Evaluation, Moments, Pairs, Tally
from gmat.graph import ops
from gmat.graph.tensor import Graph

_NUMBERS_AT_ONCE = 1 << 20  # in the arrays that NumPy works on


class Evaluator:
    """Collective. The data is checked once, and can then be scored again and again."""

    def __init__(self, learner: Learner, data: Dataset, name: str = "data") -> None:
        self.data, self._learner, self._name, world = data, learner, name, learner.world
        with world.together():
            require_dataset(name, data)
            with _naming(name):
                schemas.check(learner.model, data)
                self._feeder = learner.feeder(data) if len(data) else None
        with _naming(name):
            checks.some_rows(sum(world.allgather(len(data))) if data.sharded else len(data))

    def evaluate(self) -> Evaluation:
        world, runner, tally = self._learner.world, self._learner.model.runner, Tally()
        with world.together(), _naming(self._name):
            if (feeder := self._feeder) is not None:
                size = min(runner.rows_at_once(), feeder.rows_at_once)
                most = min(feeder.rows_at_once, _NUMBERS_AT_ONCE // math.prod(runner.output_shape))
                for index in _pieces(_mine(self.data, world), size, most):
                    tally += _tally(feeder, index, runner, self._learner.recipe.loss)
        return Evaluation(sum(world.allgather(tally), Tally()))


def require_dataset(name: str, data: Any) -> Dataset:
    if not isinstance(data, Dataset):
        raise InputError(
            f"{name} must be a gdeep Dataset but is a {type(data).__name__}; pass Dataset(x, y)"
        )
    return data


@contextmanager
def _naming(name: str) -> Iterator[None]:
    try:
        yield
    except (InputError, DivergedError) as error:
        if name == "data":
            raise
        raise type(error)(f"in the {name} data, {error}") from None


def _mine(data: Dataset, world: World) -> range:
    return range(len(data)) if data.sharded else share(len(data), world.rank, world.size)


def _pieces(rows: range, size: int, most: int) -> Iterator[NDArray[np.int64]]:
    """``rows`` as (pieces, size) tables of about ``most`` rows each, and then what is left over."""
    while rows:
        size = min(size, len(rows))
        count = max(1, min(most, len(rows)) // size) * size
        yield np.arange(rows.start, rows.start + count).reshape(-1, size)
        rows = rows[count:]


def _tally(feeder: Feeder, index: NDArray[np.int64], runner: Runner, loss: Loss) -> Tally:
    rows, (width, classes) = feeder.fetch(index), loss.choices(math.prod(runner.output_shape))

    def record(graph: Graph) -> None:
        x, targets = rows.record(graph, runner.input_dtype)
        forward = runner.forward(x, loss=loss)
        terms = forward.terms(loss, targets)
        output = forward.output.reshape(terms.dy.shape)
        for tensor in (*loss.answers(output, targets), terms.loss, terms.weight):
            ops.assign(graph.table(tensor.shape, tensor.dtype), tensor)

    tables = [np.empty((index.size, n), runner.weights.dtype) for n in (width, width, 1, 1)]
    runner.programs.get(("evaluate", loss, rows.key), record).run(len(index), *rows, *tables)
    answers, truths, losses, weights = tables
    require_finite_output(answers, index.ravel())
    sums = float(losses.sum(dtype=np.float64)), float(weights.sum(dtype=np.float64))
    if classes:
        return Tally(*sums, Pairs.of(truths, answers, classes))
    # Not against `truths`: rounding those to float32 can hide all their spread.
    exact = feeder.given_targets(index.ravel()).reshape(answers.shape).astype(np.float64)
    return Tally(*sums, targets=Moments.of(exact), errors=np.square(answers - exact).sum(axis=0))


def input_pieces(data: Dataset, world: World) -> Iterator[NDArray[Any]]:
    """This rank's share of ``x``, checked."""
    size = max(1, _NUMBERS_AT_ONCE // math.prod(data.x.shape[1:]))
    for (index,) in _pieces(_mine(data, world), size, size):
        x = read_rows(data.x, index)
        require_finite(np.isfinite(x).reshape(len(x), -1).all(axis=1), "x", index)
        yield x


def standardize(learner: Learner, inputs: Callable[[], Iterable[NDArray[Any]]]) -> None:
    """Fit a ``Standardize`` that needs it to all ranks' ``inputs()``, along their last axis."""
    if not learner.model.needs_statistics:
        return
    with learner.world.together():
        moments = sum((Moments.of(x.reshape(-1, x.shape[-1])) for x in inputs()), Moments())
    total = sum(learner.world.allgather(moments), Moments())
    checks.some_rows(total.count)
    deviation = np.sqrt(total.squares / total.count)
    # What differs only by rounding is constant too.
    is_constant = deviation <= 4 * np.finfo(np.float64).eps * abs(total.mean)
    learner.model.set_statistics(total.mean.tolist(), np.where(is_constant, 1, deviation).tolist())
