"""The public pictures, in the files that contenders read."""

import gzip
import struct
from pathlib import Path

import numpy as np

from benchmarks.workloads import MNIST_FILES
from gdeep import datasets


def write_pictures(name: str, folder: Path) -> str:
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
    np.savez(folder / f"{name}.npz", x=train.x[order], y=train.y[order])
    return what


def write_mnist_files(folder: Path) -> None:
    """As they are published, so that every whole program unpacks the same bytes."""
    arrays = [array for part in datasets.mnist() for array in (part.x[..., 0], part.y)]
    (folder / "mnist").mkdir(exist_ok=True)
    for name, array in zip(MNIST_FILES, arrays, strict=True):
        header = struct.pack(f">HBB{array.ndim}I", 0, 8, array.ndim, *array.shape)
        content = gzip.compress(header + array.astype(np.uint8).tobytes(), compresslevel=6)
        (folder / "mnist" / name).write_bytes(content)
