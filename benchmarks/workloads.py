"""The models and the recipe, as data from which every contender builds its own."""

from dataclasses import dataclass
from math import prod

import numpy as np

IMAGE_SHAPE = (28, 28, 1)
MNIST_FILES = (
    "train-images-idx3-ubyte.gz",
    "train-labels-idx1-ubyte.gz",
    "t10k-images-idx3-ubyte.gz",
    "t10k-labels-idx1-ubyte.gz",
)
LEARNING_RATE = 0.02
MOMENTUM = 0.9
BETAS, ADAM_EPS = (0.9, 0.999), 1e-8
NORM_EPS = 1e-5
LOSS_ROWS = 1024  # the final loss is that of the first rows, with dropout off

RELU = ("ReLU",)
FLATTEN = ("Flatten",)


@dataclass(frozen=True)
class Workload:
    layers: tuple[tuple, ...]  # each is the name of a gdeep layer, then its arguments
    batch_size: int
    steps: dict[str, int]  # in an epoch, by device: all of MNIST, or fewer rows where it is slow
    data: str = "mnist"  # or "fashion" or "table"
    input_shape: tuple[int, ...] = IMAGE_SHAPE
    optimizer: str = "momentum"  # or "adam"
    learning_rate: float = LEARNING_RATE

    def has(self, *kinds: str) -> bool:
        return any(layer[0] in kinds for layer in self.layers)

    def shapes(self) -> list[tuple[int, ...]]:
        """Of one row: the input's, then each layer's output's."""
        shapes = [shape := self.input_shape]
        for layer in self.layers:
            match layer:
                case ("Dense", units):
                    shape = (units,)
                case ("Conv2D", filters, size, stride, padding):
                    span = 1 if padding == "same" else size
                    shape = (*((side - span) // stride + 1 for side in shape[:2]), filters)
                case ("MaxPool2D" | "AvgPool2D", size):
                    shape = (shape[0] // size, shape[1] // size, shape[2])
                case ("Flatten",):
                    shape = (prod(shape),)
            shapes.append(shape)
        return shapes

    def kernels(self) -> dict[int, tuple[int, ...]]:
        """The shape of each Dense's and Conv2D's weights, by the layer's index."""
        kernels = {}
        for index, (layer, shape) in enumerate(zip(self.layers, self.shapes(), strict=False)):
            match layer:
                case ("Dense", units):
                    kernels[index] = (*shape, units)
                case ("Conv2D", filters, size, _, _):
                    kernels[index] = (size, size, shape[2], filters)
        return kernels

    def layer_flops(self) -> list[int]:
        """Of each product of one row's forward pass, zeros included."""
        outputs = self.shapes()[1:]
        return [2 * prod(kernel) * prod(outputs[i][:-1]) for i, kernel in self.kernels().items()]

    def step_flops(self) -> int:
        """The first layer's input needs no gradient."""
        forward = self.layer_flops()
        return self.batch_size * (3 * sum(forward) - forward[0])

    def initial_weights(self) -> list[np.ndarray]:
        """In the order and layouts of gdeep's `set_weights`. Kernels are He-normal."""
        rng = np.random.default_rng(0)
        kernels, weights = self.kernels(), []
        for index, (layer, shape) in enumerate(zip(self.layers, self.shapes()[1:], strict=True)):
            zeros, ones = np.zeros(shape[-1]), np.ones(shape[-1])
            if kernel := kernels.get(index):
                weights += [rng.normal(0, (2 / prod(kernel[:-1])) ** 0.5, kernel), zeros]
            elif layer == ("LayerNorm",):
                weights += [ones, zeros]
            elif layer == ("BatchNorm",):
                weights += [ones, zeros, zeros, ones]
        return [array.astype(np.float32) for array in weights]


def two_hidden(width: int) -> tuple[tuple, ...]:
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
    "tiny": Workload(two_hidden(20), 128, {"cpu": 468, "cuda": 468}),
    "mlp": Workload(two_hidden(512), 128, {"cpu": 468, "cuda": 468}),
    "wide": Workload(two_hidden(2048), 512, {"cpu": 20, "cuda": 116}),
    "cnn": Workload(_CNN, 64, {"cpu": 100, "cuda": 300}),
    "lenet": Workload(_LENET, 64, {"cpu": 200, "cuda": 300}),
}
