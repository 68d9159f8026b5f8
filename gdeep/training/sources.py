"""Where ``fit`` gets each step's rows: from a data set, or from a producer of batches."""

from collections.abc import Generator, Iterable
from contextlib import closing
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gdeep.data.dataset import Dataset
from gdeep.data.dealing import Dealer
from gdeep.training import evaluation
from gdeep.training.batches import Batches, Numbered
from gdeep.training.feeding import Rows
from gdeep.training.learner import Learner


class DatasetSource:
    def __init__(self, learner: Learner, data: Dataset, dealer: Dealer) -> None:
        self._learner, self._data, self._dealer = learner, data, dealer
        self._feeder = learner.feeder(data)

    def most_steps(self, step: int) -> int:
        """How many steps are worth one ``fetch``."""
        return max(1, self._feeder.rows_at_once // (len(self._dealer.batch(step).mine) or 1))

    def fetch(self, epoch: int, step: int, count: int) -> Rows:
        return self._feeder.fetch(self._dealer.held(epoch, step, count)[:, self._dealer.mine(step)])

    def inputs(self) -> Iterable[NDArray[Any]]:
        """This rank's share of all that the model is fed in an epoch, in pieces."""
        return evaluation.input_pieces(self._data, self._learner.world)

    def close(self) -> None:
        pass


class BatchesSource:
    """One producer runs on from the first step that is asked for, up to epoch ``end``."""

    def __init__(self, learner: Learner, batches: Batches, dealer: Dealer, end: int) -> None:
        self._learner, self._batches, self._dealer, self._end = learner, batches, dealer, end
        self._stream: Generator[Numbered, None, None] | None = None
        self._next = -1
        if batches.transform is None:
            learner.feeder(batches.data)  # which names a bad row before any step is taken

    def most_steps(self, step: int) -> int:
        return 1  # so that the next batch is made during this one's step

    def fetch(self, epoch: int, step: int, count: int) -> Rows:
        number = epoch * self._dealer.steps + step
        if self._stream is None or number != self._next:
            self.close()
            steps = range(number, self._end * self._dealer.steps)
            self._stream = self._batches.produce(self._dealer, steps)
        self._next = number + 1
        x, y, numbers = next(self._stream)
        if not len(x):  # the transform may not have been called, so the shapes may be the data's
            runner = self._learner.model.runner
            x, y = np.empty((0, *runner.input_shape)), np.empty((0, *runner.output_shape))
        return self._learner.rows(x, y, numbers)

    def inputs(self) -> Iterable[NDArray[Any]]:
        with closing(self._batches.produce(self._dealer, range(self._dealer.steps))) as epoch:
            for x, y, numbers in epoch:
                if len(x):
                    self._learner.rows(x, y, numbers)  # for its checks
                    yield x

    def close(self) -> None:
        if self._stream is not None:
            self._stream.close()
