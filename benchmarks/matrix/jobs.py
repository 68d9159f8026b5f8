"""What is timed. A job sets one library up, and returns the call that a round repeats."""

import importlib
import os
import timeit
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import cycle
from pathlib import Path

import numpy as np

from benchmarks.runners import Job, repeated
from benchmarks.workloads import Workload

_SELU_SCALE, _SELU_ALPHA = 1.0507009873554805, 1.6732632423543772


@dataclass(frozen=True)
class Entry:
    """One contender in one cell."""

    library: str
    options: dict
    workload: Workload | None
    inputs: Path  # holds `<data>.npz`
    folder: Path  # for the job's own files

    def runner(self, rows: int) -> tuple:
        """Returns the runner, and the rows and labels as it is given them."""
        if self.workload.data == "table":
            x, y = table(rows, *self.workload.input_shape)
        else:
            with np.load(self.inputs / f"{self.workload.data}.npz") as data:
                x, y = (repeated(data[name], rows) for name in "xy")
        job = Job(self.workload, x, y, "cpu", 0, 1, self.folder)
        module = importlib.import_module(f"benchmarks.runners.with_{self.library}")
        runner = module.Runner(job, **self.options)
        return runner, x if self.library == "gdeep" else job.scaled_x(), y

    def epoch_runner(self) -> tuple:
        return self.runner(self.workload.steps["cpu"] * self.workload.batch_size)


@dataclass(frozen=True)
class Timed:
    call: Callable[[], object]
    steps: int = 1  # in a call
    facts: Callable[[], dict] = dict  # asked for last; all must agree on a `checksum`


def table(rows: int, columns: int) -> tuple[np.ndarray, np.ndarray]:
    """Standardised numbers, with ten classes that can be learnt."""
    rng = np.random.default_rng(0)
    x = rng.standard_normal((rows, columns), np.float32)
    return x, (x[:, :10] + rng.standard_normal((rows, 10))).argmax(axis=1)


def fit(entry: Entry, epochs_before: int = 0) -> Timed:
    runner, _, _ = entry.epoch_runner()
    for _ in range(epochs_before):
        runner.epoch()
    return Timed(runner.epoch, entry.workload.steps["cpu"], lambda: {"loss": runner.loss()})


def step(entry: Entry) -> Timed:
    runner, x, y = entry.epoch_runner()
    steps = entry.workload.steps["cpu"]
    batches = cycle(zip(np.split(x, steps), np.split(y, steps), strict=True))
    return Timed(lambda: runner.step(*next(batches)), facts=lambda: {"loss": runner.loss()})


def predict(entry: Entry, rows: int) -> Timed:
    return _checked(_prediction(entry, rows)[0])


def evaluate(entry: Entry, rows: int) -> Timed:
    if entry.library == "gdeep":
        import gdeep

        runner, x, y = entry.runner(rows)
        data = gdeep.Dataset(x, y)
        return _checked(lambda: ((scores := runner.trainer.evaluate(data)).loss, scores.accuracy))
    call, y = _prediction(entry, rows)

    def score() -> tuple:
        logits = call()
        best, each = logits.argmax(axis=1), np.arange(rows)
        logits = logits - logits[each, best, None]
        loss = np.log(np.exp(logits) @ np.ones(logits.shape[1], np.float32)) - logits[each, y]
        return loss.mean(), (best == y).mean()

    return _checked(score)


def dot(entry: Entry, rows: int, inner: int, columns: int) -> Timed:
    rng = np.random.default_rng(0)
    a, b = (rng.standard_normal(shape, np.float32) for shape in ((rows, inner), (inner, columns)))
    match entry.library:
        case "gdeep":
            import gmat

            return _checked(partial(gmat.dot, a, b))
        case "torch":
            import torch

            return _checked(partial(torch.mm, torch.tensor(a), torch.tensor(b)))
        case "jax":
            return _jitted(lambda a, b: a @ b, a, b)
    return _checked(partial(np.matmul, a, b))


def selu(entry: Entry, count: int) -> Timed:
    x = np.random.default_rng(0).standard_normal(count, np.float32)

    def formula(ops, x):
        return _SELU_SCALE * ops.where(x > 0, x, _SELU_ALPHA * (ops.exp(x) - 1))

    match entry.library:
        case "gdeep":
            import gmat

            return _checked(partial(gmat.kernel(lambda x: formula(gmat, x)), x))
        case "torch":
            import torch

            return _checked(partial(torch.selu, torch.tensor(x)))
        case "jax":
            import jax.numpy as jnp

            return _jitted(partial(formula, jnp), x)
    return _checked(partial(formula, np, x))


def save(entry: Entry) -> Timed:
    return Timed(_storage(entry)[0])


def load(entry: Entry) -> Timed:
    write, read = _storage(entry)
    write()
    return Timed(read)


def read_digit(entry: Entry, width: int, height: int) -> Timed:
    from PIL import Image, ImageOps

    import gdeep

    digit = Image.fromarray(255 - gdeep.datasets.mnist_sample()[0].x[0, :, :, 0])
    page = np.asarray(ImageOps.pad(digit, (width, height), color=255).convert("RGB"))
    grain = np.random.default_rng(0).integers(0, 12, page.shape, np.uint8)
    path = entry.folder / "digit.jpg"
    Image.fromarray(page // 4 * 3 + grain).save(path, quality=90)
    return Timed(partial(gdeep.read_digit, path))


def _checked(call: Callable[[], object]) -> Timed:
    return Timed(call, facts=lambda: {"checksum": float(np.abs(np.asarray(call())).mean())})


def _jitted(function: Callable, *arrays: np.ndarray) -> Timed:
    import jax

    compiled, resident = jax.jit(function), jax.device_put(arrays)
    return _checked(lambda: compiled(*resident).block_until_ready())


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


def _storage(entry: Entry) -> tuple[Callable, Callable]:
    """Returns the calls that save and load. A peer keeps the weights alone."""
    path = entry.folder / "model"
    runner, _, _ = entry.runner(entry.workload.batch_size)
    if entry.library == "gdeep":
        import gdeep

        return partial(gdeep.save, runner.model, path), partial(gdeep.load, path)

    def durably(write: Callable) -> None:
        with path.open("wb") as file:
            write(file)
            file.flush()
            os.fsync(file.fileno())  # as gdeep does

    if entry.library == "torch":
        import torch

        write = partial(torch.save, runner.model.state_dict())
        return partial(durably, write), lambda: runner.model.load_state_dict(torch.load(path))
    return partial(durably, lambda f: np.savez(f, *runner.params)), lambda: dict(np.load(path))
