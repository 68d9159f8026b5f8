"""Model files and photos."""

import os
from collections.abc import Callable
from functools import partial

import numpy as np

from benchmarks.jobs import Entry, Timed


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

    def decode_and_resize() -> None:
        """The least that any reader must do. It neither finds the digit nor cleans it."""
        with Image.open(path) as photo:
            photo.draft("L", (28, 28))
            photo.resize((28, 28))

    return Timed(partial(gdeep.read_digit, path) if entry.library == "gdeep" else decode_and_resize)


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
