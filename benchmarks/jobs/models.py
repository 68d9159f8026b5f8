"""Training, scoring and predicting."""

import timeit
from collections.abc import Callable
from functools import partial
from itertools import cycle

import numpy as np

from benchmarks.jobs import Entry, Timed, checked


def fit(entry: Entry, epochs_before: int = 0) -> Timed:
    runner, _, _ = entry.epoch_runner()
    for _ in range(epochs_before):
        runner.epoch()
    return Timed(runner.epoch, entry.steps, lambda: {"loss": runner.loss(), "about": runner.about})


def step(entry: Entry) -> Timed:
    runner, x, y = entry.epoch_runner()
    batches = cycle(zip(np.split(x, entry.steps), np.split(y, entry.steps), strict=True))
    return Timed(lambda: runner.step(*next(batches)), facts=lambda: {"loss": runner.loss()})


def predict(entry: Entry, rows: int) -> Timed:
    return checked(_prediction(entry, rows)[0])


def evaluate(entry: Entry, rows: int) -> Timed:
    if entry.library == "gdeep":
        import gdeep

        runner, x, y = entry.runner(rows)
        data = gdeep.Dataset(x, y)
        return checked(lambda: ((scores := runner.trainer.evaluate(data)).loss, scores.accuracy))
    call, y = _prediction(entry, rows)

    def score() -> tuple:
        logits = call()
        best, each = logits.argmax(axis=1), np.arange(rows)
        logits = logits - logits[each, best, None]
        loss = np.log(np.exp(logits) @ np.ones(logits.shape[1], np.float32)) - logits[each, y]
        return loss.mean(), (best == y).mean()

    return checked(score)


def _prediction(entry: Entry, rows: int) -> tuple[Callable, np.ndarray]:
    """Returns the call and the labels. A peer takes the rows in the pieces that suit it best."""
    size = entry.workload.batch_size
    runner, x, y = entry.runner(-(-rows // size) * size)
    x, y, predictor = x[:rows], y[:rows], runner.predictor()
    if entry.library == "gdeep" or rows == 1:
        return partial(predictor, x), y

    def in_pieces(x: np.ndarray, size: int) -> np.ndarray:
        return np.concatenate([predictor(x[i : i + size]) for i in range(0, len(x), size)])

    convolves = entry.workload.has("Conv2D")
    sample, sizes = (x[:1000], (20, 100, 500)) if convolves else (x, (250, 1000, rows))
    best = min(sizes, key=lambda n: min(timeit.repeat(partial(in_pieces, sample, n), number=1)))
    return partial(in_pieces, x, best), y
