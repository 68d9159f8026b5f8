"""The trainer. Every method is collective: all ranks call it, in the same order."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gdeep import checks, distributed
from gdeep.data.dataset import Dataset, shuffled
from gdeep.distributed import World
from gdeep.errors import DivergedError, InputError
from gdeep.layers.inputs import checked_inputs
from gdeep.layers.losses import CrossEntropy, Loss
from gdeep.layers.network import walk
from gdeep.layers.runner import check_loss
from gdeep.layers.sequential import Sequential
from gdeep.training import evaluation, schemas
from gdeep.training.callbacks import Callback, Record
from gdeep.training.feeding import Feeder, Rows, share
from gdeep.training.interrupts import Interrupts
from gdeep.training.metrics import Evaluation
from gdeep.training.optimizers import Optimizer
from gdeep.training.progress import Progress
from gdeep.training.step import HITS, LOSS, SMALLER_BATCH, WEIGHT, Recipe, Stepper

# Steps run in bursts of about this long, with no Python between them. Between bursts the bar is
# drawn and Ctrl-C is heard.
_BURST_SECONDS = 0.1
_DEFAULT_LOSS = CrossEntropy()


@dataclass
class EpochSoFar:
    """How far an epoch over ``rows`` rows has come, and the totals of its steps."""

    rows: int
    done: int = 0
    totals: NDArray[np.float64] = field(default_factory=lambda: np.zeros(3))

    @property
    def loss(self) -> float:
        return float(self.totals[LOSS] / (self.totals[WEIGHT] or 1))


class Trainer:
    """Trains ``model``. ``batch_size`` is the global batch, which the ranks share out.

    ``seed`` decides the shuffles and the dropout masks. ``clip_norm`` limits the norm of the whole
    gradient. ``piece_size`` bounds memory: a rank then works on that many rows at a time.
    """

    def __init__(
        self,
        model: Sequential,
        optimizer: Optimizer,
        *,
        loss: Loss = _DEFAULT_LOSS,
        batch_size: int = 128,
        seed: int = 0,
        world: World | None = None,
        clip_norm: float | None = None,
        piece_size: int | None = None,
    ) -> None:
        self.world = _instance("world", distributed.world() if world is None else world, World)
        with self.world.together():
            self.model = _instance("model", model, Sequential)
            check_loss(loss, model.network)
            self.batch_size = checks.whole("batch_size", batch_size)
            self.recipe = Recipe(
                _instance("optimizer", optimizer, Optimizer),
                loss,
                checks.seed(seed),
                None if clip_norm is None else checks.number("clip_norm", clip_norm, above=0),
                None if piece_size is None else checks.whole("piece_size", piece_size),
            )
            self._check_pieces()
        self.steps = 0  # taken so far, by `fit` and by `step`
        self.epochs = 0  # completed so far
        self.history: list[Record] = []
        self._epoch = EpochSoFar(0)
        self._burst = 1

    @property
    def optimizer(self) -> Optimizer:
        return self.recipe.optimizer

    @property
    def loss(self) -> Loss:
        return self.recipe.loss

    @cached_property
    def _stepper(self) -> Stepper:
        return Stepper(self.model.runner, self.recipe, self.world)

    def fit(
        self,
        data: Dataset,
        *,
        epochs: int = 1,
        validation: Dataset | None = None,
        progress: bool = True,
        callbacks: Sequence[Callback] = (),
    ) -> list[Record]:
        """Train ``epochs`` more epochs, and return a record of each.

        An epoch that was interrupted is finished first, and counts as one of them. Ctrl-C raises
        ``KeyboardInterrupt`` between two steps.
        """
        with Interrupts() as interrupts, self._memory_errors():
            with self.world.together():
                epochs = checks.whole("epochs", epochs)
                if not isinstance(callbacks, list | tuple) or not all(map(callable, callbacks)):
                    raise InputError("callbacks must be a list of functions of (trainer, record)")
                self._check_pieces()
                feeder = self._feeder(data)
                held_out = None if validation is None else self._feeder(validation, "validation")
                schemas.check_validation(data, validation)
            schemas.adopt(self.model, data)
            self.standardize(data)
            first = len(self.history)
            steps_per_epoch = -(-len(data) // self.batch_size)
            self._notify(callbacks, "begin")
            with Progress(bool(progress) and self.world.rank == 0, epochs, steps_per_epoch) as bar:
                for number in range(1, epochs + 1):
                    record = self._train_epoch(feeder, number, bar, interrupts)
                    if held_out:
                        scores = self._evaluate(held_out).scores()
                        record.update({f"val_{name}": value for name, value in scores.items()})
                    self.history.append(record)
                    bar.end_epoch(number, record)
                    answers = [callback(self, record) for callback in callbacks]
                    # Not just any true value: `lambda _, record: file.write(...)` gives one.
                    stops = any(answer is True or answer is np.True_ for answer in answers)
                    if any(self.world.allgather(stops)):
                        break
            self._notify(callbacks, "end")
        return self.history[first:]

    def step(self, x: Any, y: Any) -> float:
        """One update, from this rank's rows: any number, or none. Returns the mean loss."""
        with self._memory_errors():
            with self.world.together():
                if self.model.needs_statistics:
                    raise InputError("Standardize is not fitted; call trainer.standardize(data)")
                self._check_pieces()
                feeder = Feeder(Dataset(x, y), self.model.runner, self.loss)
                rows, factors = feeder.fetch(np.arange(len(feeder))[None]), self._factors(1)
            counts = self.world.allgather(len(feeder))
            checks.some_rows(sum(counts))
            batch = EpochSoFar(sum(counts))
            self._take_steps(rows, factors, (batch.rows, sum(counts[: self.world.rank])), batch)
        return batch.loss

    def evaluate(self, data: Dataset) -> Evaluation:
        """The loss and the scores on ``data``, each row counted once at any rank count."""
        with self._memory_errors():
            with self.world.together():
                feeder = self._feeder(data)
            return self._evaluate(feeder)

    def standardize(self, data: Dataset) -> None:
        """Fit the model's ``Standardize`` to ``data``, unless it is fitted. ``fit`` does this."""
        if self.model.needs_statistics:
            with self.world.together():
                checked_inputs(_instance("data", data, Dataset).x, self.model.input_shape)
                checks.some_rows(len(data))
            self.model.set_statistics(*evaluation.input_statistics(data, self.world))

    def _train_epoch(
        self, feeder: Feeder, number: int, bar: Progress, interrupts: Interrupts
    ) -> Record:
        if self._epoch.rows != len(feeder):
            self._epoch = EpochSoFar(len(feeder))
        epoch, world = self._epoch, self.world
        order = shuffled(epoch.rows, self.recipe.seed, self.epochs)
        while epoch.done < epoch.rows:
            started = time.perf_counter()
            size = min(self.batch_size, epoch.rows - epoch.done)
            mine = share(size, world.rank, world.size)
            can_fetch = max(1, feeder.rows_at_once // (len(mine) or 1))
            wishes = world.allgather((min(self._burst, can_fetch), interrupts.pending))
            if any(is_interrupted for _, is_interrupted in wishes):
                raise KeyboardInterrupt
            steps = min(min(wishes)[0], (epoch.rows - epoch.done) // size)
            batches = order[epoch.done : epoch.done + steps * size].reshape(steps, size)
            with world.together():
                rows = feeder.fetch(batches[:, mine.start : mine.stop])
                factors = self._factors(steps)
            self._take_steps(rows, factors, (size, mine.start), epoch)
            bar.update(number, -(-epoch.done // self.batch_size), steps * size, epoch.loss)
            if steps > 1 or self._burst == 1:  # a lone short batch says little of the pace
                pace = (time.perf_counter() - started) / steps
                self._burst = max(1, int(_BURST_SECONDS / pace))
        self._check_weights()  # no loss has yet been worked out from the last update
        self.epochs += 1
        self._epoch = EpochSoFar(0)
        record = {"epoch": self.epochs, "loss": epoch.loss}
        if self.loss.classifies:
            record["accuracy"] = float(epoch.totals[HITS] / epoch.rows)
        return record

    def _take_steps(
        self, rows: Rows, factors: NDArray[Any], batch: tuple[int, int], tally: EpochSoFar
    ) -> None:
        steps = range(self.steps, self.steps + len(factors))
        totals = np.full((len(steps), 3), np.nan, self.model.dtype)
        try:
            self._stepper.run(rows, steps, factors, batch, self.model.frozen, totals)
        finally:  # a user's layer may raise in the middle of a burst
            taken = totals[np.isfinite(totals[:, LOSS])]
            self.steps += len(taken)
            tally.done += len(taken) * batch[0]
            # One by one, so that the sum does not depend on where the bursts ended.
            tally.totals = np.vstack([tally.totals, taken]).cumsum(axis=0)[-1]
        if len(taken) < len(steps):
            self._check_weights()
            raise DivergedError(
                f"training diverged at step {self.steps + 1}: the loss is not finite. The model "
                "keeps the weights from before it; lower the learning rate, or scale the data"
            )

    def _check_weights(self) -> None:
        """A finite loss can still have a gradient, or lead to an update, that is not."""
        if not self.model.weights.are_finite():
            raise DivergedError(
                f"training diverged by step {self.steps}: an update left weights that are not "
                "finite. Start again, with a lower learning rate or with clip_norm"
            )

    def _factors(self, count: int) -> NDArray[Any]:
        factors = self.optimizer.factors(range(self.steps, self.steps + count))
        return np.array(factors, self.model.dtype).T.copy()

    def _feeder(self, data: Dataset, name: str = "data") -> Feeder:
        try:
            checks.some_rows(len(_instance(name, data, Dataset)))
            schemas.check(self.model, data)
            return Feeder(data, self.model.runner, self.loss)
        except InputError as error:
            if name == "data":
                raise
            raise InputError(f"in the {name} data, {error}") from None

    def _evaluate(self, feeder: Feeder) -> Evaluation:
        return evaluation.evaluate(feeder, self.model.runner, self.loss, self.world)

    def _notify(self, callbacks: Sequence[Callback], event: str) -> None:
        for callback in callbacks:
            if hasattr(callback, event):
                getattr(callback, event)(self)

    def _check_pieces(self) -> None:
        for node in walk(self.model.network.nodes) if self.recipe.piece_size else ():
            if node.state.slots and node.place[0] not in self.model.frozen:
                raise InputError(
                    f"{node.name} needs the whole batch at once; drop piece_size, or freeze it"
                )

    def _memory_errors(self) -> Any:
        return self.model.weights.backend.memory_errors(SMALLER_BATCH)


def _instance(name: str, value: Any, kind: type[Any]) -> Any:
    if not isinstance(value, kind):
        raise InputError(f"{name} must be a gdeep {kind.__name__} but is a {type(value).__name__}")
    return value
