"""All that a trainer remembers, and the steps that change it."""

import math
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gdeep.data.dataset import Dataset
from gdeep.data.dealing import Batch
from gdeep.distributed import World
from gdeep.errors import DivergedError, InputError
from gdeep.layers.network import walk
from gdeep.layers.sequential import Sequential
from gdeep.training import settings
from gdeep.training.callbacks import Record
from gdeep.training.feeding import Feeder, Rows, one_batch
from gdeep.training.step import LOSS, SMALLER_BATCH, WEIGHT, Recipe, Stepper


@dataclass
class EpochSoFar:
    """How far an epoch over ``rows`` rows has come, and the totals of its steps."""

    rows: int = 0
    batch_size: int = 0
    steps: int = 0
    totals: list[float] = field(default_factory=lambda: [0.0] * 3)

    @property
    def loss(self) -> float:
        return self.totals[LOSS] / (self.totals[WEIGHT] or 1)


class Learner:
    def __init__(self, model: Sequential, recipe: Recipe, world: World) -> None:
        self.model, self.recipe, self.world = model, recipe, world
        self.steps = self.epochs = 0
        self.history: list[Record] = []
        self.epoch = EpochSoFar()
        self.burst = 1  # how many steps to run without a pause: see `Fit`
        self.check_layers()

    @cached_property
    def stepper(self) -> Stepper:
        return Stepper(self.model.runner, self.recipe, self.world)

    @cached_property
    def settings(self) -> dict[str, Any]:
        return settings.of_recipe(self.recipe)

    @cached_property
    def architecture(self) -> dict[str, str]:
        return settings.of_model(self.model)

    def feeder(self, data: Dataset) -> Feeder:
        return Feeder(data, self.model.runner, self.recipe.loss)

    def rows(self, x: Any, y: Any, numbers: NDArray[Any] | None = None) -> Rows:
        """The rows of one step. ``numbers`` are what an error should call them."""
        return one_batch(x, y, self.model.runner, self.recipe.loss, numbers)

    def factors(self, count: int) -> NDArray[Any]:
        """The optimizer's factors for each of the next ``count`` steps."""
        optimizer, steps = self.recipe.optimizer, range(self.steps, self.steps + count)
        factors = optimizer.factors(steps, optimizer.rates(steps))
        return np.array(factors, self.model.dtype).T.copy()

    def gather_before_steps(self, value: Any, factors: NDArray[Any]) -> list[Any]:
        """Every rank's ``value``. The schedules are compared on the way, by their results."""
        values, rates = zip(*self.world.allgather((value, factors.tobytes())), strict=True)
        if len(set(rates)) > 1:
            rank = next(rank for rank, theirs in enumerate(rates) if theirs != rates[0])
            raise InputError(
                f"ranks 0 and {rank} differ in their optimizer's learning rate, from step "
                f"{self.steps} or soon after; give every rank the same schedule"
            )
        return list(values)

    def take_steps(
        self, rows: Rows, factors: NDArray[Any], batch: Batch, tally: EpochSoFar
    ) -> None:
        steps = range(self.steps, self.steps + len(factors))
        totals = np.empty((len(steps), 3), self.model.dtype)
        totals.fill(np.nan)
        place = batch.rows, batch.mine.start
        try:
            self.stepper.run(rows, steps, factors, place, self.model.frozen, totals)
        finally:  # a user's layer may raise in the middle of a burst
            taken = _add_up(tally, totals)
            self.steps += taken
            tally.steps += taken
        if taken < len(steps):
            self.check_weights()
            raise DivergedError(
                f"training diverged at step {self.steps + 1}: the loss or a gradient is not "
                "finite. The model keeps the weights from before it; lower the learning rate, or "
                "scale the data"
            )

    def check_weights(self) -> None:
        """A finite loss can still have a gradient, or lead to an update, that is not."""
        if not self.model.weights.are_finite():
            raise DivergedError(
                f"training diverged by step {self.steps}: an update left weights that are not "
                "finite. Start again, with a lower learning rate or with clip_norm"
            )

    def check_layers(self) -> None:
        for node in walk(self.model.network.nodes) if self.recipe.piece_size else ():
            if node.state.slots and node.place[0] not in self.model.frozen:
                raise InputError(
                    f"{node.name} needs the whole batch at once; drop piece_size, or freeze it"
                )

    def memory_errors(self) -> Any:
        return self.model.weights.backend.memory_errors(SMALLER_BATCH)


def _add_up(tally: EpochSoFar, totals: NDArray[Any]) -> int:
    """Add the steps that were taken, and return how many they are."""
    if len(totals) == 1 and math.isfinite(totals[0, LOSS]):  # `step` notices NumPy's overhead
        tally.totals = [a + b for a, b in zip(tally.totals, totals[0].tolist(), strict=True)]
        return 1
    taken = int(np.count_nonzero(np.isfinite(totals[:, LOSS])))
    # One by one, so that the sum does not depend on where the bursts ended.
    tally.totals = np.concatenate([[tally.totals], totals[:taken]]).cumsum(axis=0)[-1].tolist()
    return taken
