"""The models and the recipe, as data from which every contender builds its own."""

from dataclasses import dataclass
from math import prod

import numpy as np

IMAGE_SHAPE = (28, 28, 1)
LEARNING_RATE = 0.02
MOMENTUM = 0.9
LOSS_ROWS = 1024  # the final loss is that of the first rows, with dropout off

RELU = ("ReLU",)
FLATTEN = ("Flatten",)


@dataclass(frozen=True)
class Workload:
    layers: tuple[tuple, ...]  # each is the name of a gdeep layer, then its arguments
    batch_size: int
    steps: dict[str, int]  # in an epoch, by device: all of MNIST, or fewer rows where it is slow

    def has(self, kind: str) -> bool:
        return any(layer[0] == kind for layer in self.layers)

    def initial_weights(self) -> list[np.ndarray]:
        """He-normal weights, each followed by its bias, in Keras's layouts."""
        rng = np.random.default_rng(0)
        shape: tuple[int, ...] = IMAGE_SHAPE
        kernels = []
        for layer in self.layers:
            match layer:
                case ("Dense", units):
                    kernels.append((*shape, units))
                    shape = (units,)
                case ("Conv2D", filters, size, 1, padding):
                    kernels.append((size, size, shape[2], filters))
                    lost = 0 if padding == "same" else size - 1
                    shape = (shape[0] - lost, shape[1] - lost, filters)
                case ("MaxPool2D" | "AvgPool2D", size):
                    shape = (shape[0] // size, shape[1] // size, shape[2])
                case ("Flatten",):
                    shape = (prod(shape),)
        weights = []
        for kernel in kernels:
            weights += [rng.normal(0, (2 / prod(kernel[:-1])) ** 0.5, kernel), np.zeros(kernel[-1])]
        return [array.astype(np.float32) for array in weights]


def _two_hidden(width: int) -> tuple[tuple, ...]:
    hidden = (("Dense", width), RELU, ("Dropout", 0.2))
    return (FLATTEN, *hidden, *hidden, ("Dense", 10))


_CNN = (
    *(("Conv2D", 32, 3, 1, "same"), RELU, ("AvgPool2D", 2)),
    *(("Conv2D", 64, 3, 1, "same"), RELU, ("AvgPool2D", 2)),
    *(FLATTEN, ("Dense", 256), RELU, ("Dense", 10)),
)
_LENET = (
    *(("Conv2D", 6, 5, 1, "same"), RELU, ("MaxPool2D", 2)),
    *(("Conv2D", 16, 5, 1, "valid"), RELU, ("MaxPool2D", 2)),
    *(FLATTEN, ("Dense", 120), RELU, ("Dense", 84), RELU, ("Dense", 10)),
)

WORKLOADS = {
    "tiny": Workload(_two_hidden(20), 128, {"cpu": 468, "cuda": 468}),
    "mlp": Workload(_two_hidden(512), 128, {"cpu": 468, "cuda": 468}),
    "wide": Workload(_two_hidden(2048), 512, {"cpu": 20, "cuda": 116}),
    "cnn": Workload(_CNN, 64, {"cpu": 100, "cuda": 300}),
    "lenet": Workload(_LENET, 64, {"cpu": 200, "cuda": 300}),
}
