"""The public pictures, in a file that a worker reads quickly."""

from pathlib import Path

import numpy as np

from gdeep.data import datasets


def write_pictures(name: str, path: Path) -> str:
    """Returns what the data is. Only "mnist" has a stand-in for where it is absent."""
    if name == "fashion":
        (train, _), what = datasets.fashion_mnist(), "Fashion-MNIST"
    else:
        try:
            (train, _), what = datasets.mnist(), "MNIST"
        except datasets.DataUnavailableError:
            (train, _), what = datasets.mnist_sample(), "the shipped sample of MNIST, repeated"
    # In no order, so that the first rows hold every class.
    order = np.random.default_rng(0).permutation(len(train.x))
    np.savez(path, x=train.x[order], y=train.y[order])
    return what
