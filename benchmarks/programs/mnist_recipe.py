"""The recipe of examples/mlp_mnist.py, for peers."""

import gzip
import os
from pathlib import Path

import numpy as np

from benchmarks.workloads import IMAGE_SHAPE, MNIST_FILES, WORKLOADS

MLP = WORKLOADS["mlp"]
EPOCHS = 5
_PEAK_RATE = 0.15


def read_mnist() -> tuple[np.ndarray, ...]:
    """The pixels stay bytes, to spare memory."""

    def read(name: str, header: int) -> np.ndarray:
        content = Path(os.environ["GDEEP_DATA"], "mnist", name).read_bytes()
        return np.frombuffer(gzip.decompress(content), np.uint8, offset=header)

    x, y, test_x, test_y = map(read, MNIST_FILES, (16, 8, 16, 8))
    return x.reshape(-1, *IMAGE_SHAPE), y, test_x.reshape(-1, *IMAGE_SHAPE), test_y


def rates(steps_an_epoch: int) -> np.ndarray:
    """A warm-up and a cosine, by epoch and step."""
    steps = EPOCHS * steps_an_epoch
    step = np.arange(steps)
    shape = np.minimum(1, (step + 1) / (steps // 10)) * (1 + np.cos(np.pi * step / steps)) / 2
    return (_PEAK_RATE * shape).astype(np.float32).reshape(EPOCHS, -1)


def glorot_weights(rng: np.random.Generator) -> list[np.ndarray]:
    weights = []
    for kernel in MLP.kernels().values():
        weights += [rng.uniform(-1, 1, kernel) * (6 / sum(kernel)) ** 0.5, np.zeros(kernel[1])]
    return [array.astype(np.float32) for array in weights]
