"""Seeded random models. What is drawn depends on the seed and the index alone."""

from dataclasses import replace
from math import log, prod

import numpy as np

from benchmarks.workloads import FLATTEN, IMAGE_SHAPE, Workload

ROUND_SECONDS = 0.2
_LONGEST_STEP_SECONDS = 1
_MOST_WIDTH = _MOST_BATCH = 4096


def draw(seed: int, index: int) -> Workload:
    rng = np.random.default_rng([seed, index])
    # Taken in turn, so that a few draws hold every kind of input, with and without convolutions.
    data = ("mnist", "fashion", "table")[index % 3]
    convolves = data != "table" and index // 3 % 2 == 1
    while True:
        workload = _draw(rng, data, convolves)
        seconds = _peer_seconds(workload)
        if seconds <= _LONGEST_STEP_SECONDS:
            return replace(workload, steps={"cpu": max(1, round(ROUND_SECONDS / seconds))})


def describe(workload: Workload) -> str:
    """Such as `mnist-c16k3s2v-max2-300-10-bn-gelu-adam-b64`, where `v` is for no padding."""
    parts = [f"table{workload.input_shape[0]}" if workload.data == "table" else workload.data]
    for layer in workload.layers:
        match layer:
            case ("Dense", units):
                parts.append(str(units))
            case ("Conv2D", filters, size, stride, padding):
                parts.append(f"c{filters}k{size}s{stride}{'v' * (padding == 'valid')}")
            case ("MaxPool2D" | "AvgPool2D" as kind, size):
                parts.append(f"{kind[:3].lower()}{size}")
    marks = {"BatchNorm": "bn", "LayerNorm": "ln", "ReLU": "relu", "GELU": "gelu"}
    parts += [mark for kind, mark in marks.items() if workload.has(kind)]
    return "-".join([*parts, workload.optimizer, f"b{workload.batch_size}"])


def _draw(rng: np.random.Generator, data: str, convolves: bool) -> Workload:
    def pick(*choices):
        return choices[rng.integers(len(choices))]

    def size(least: int, most: int) -> int:
        """Even in its logarithm. Half are powers of two, as people choose them."""
        exponent = rng.uniform(log(least, 2), log(most, 2))
        return max(least, round(2 ** pick(exponent, round(exponent))))

    norm = pick((), (), (("BatchNorm",),), (("LayerNorm",),))
    after = (*norm, pick(("ReLU",), ("GELU",)))
    shape = (size(10, 1024),) if data == "table" else IMAGE_SHAPE
    # Statistics of fewer than four rows are noise.
    batch_size = size(4 if ("BatchNorm",) in norm else 1, _MOST_BATCH)
    depth = int(rng.integers(1, 9))
    convolutions = int(rng.integers(1, min(depth, 4) + 1)) if convolves else 0

    layers: tuple[tuple, ...] = ()
    for _ in range(convolutions):
        side = Workload(layers, 1, {}).shapes()[-1][0]
        kernel = pick(*(each for each in (1, 3, 3, 3, 5, 7) if each <= side))
        convolution = ("Conv2D", size(4, 256), kernel, pick(1, 1, 1, 2, 3), pick("same", "valid"))
        layers += (convolution, *after)
        if Workload(layers, 1, {}).shapes()[-1][0] % 2 == 0:
            layers += pick((), (("MaxPool2D", 2),), (("AvgPool2D", 2),))
    layers += () if data == "table" else (FLATTEN,)
    for _ in range(depth - convolutions):
        layers += (("Dense", size(10, _MOST_WIDTH)), *after)
    workload = Workload((*layers, ("Dense", 10)), batch_size, {}, data, shape)

    # A rate too high for a small batch or a wide layer kills units, whose zeros flatter gdeep.
    inputs = max(prod(kernel[:-1]) for kernel in workload.kernels().values())
    caution = min(1, batch_size / 128) ** 0.5 * min(1, 512 / inputs)
    optimizer, rate = pick(("momentum", 0.005), ("adam", 0.0005))
    return replace(workload, optimizer=optimizer, learning_rate=rate * caution)


def _peer_seconds(workload: Workload) -> float:
    """A peer's step on two cores, roughly. A measurement would draw other models on each run."""
    weights = sum(map(prod, workload.kernels().values()))
    activations = workload.batch_size * sum(map(prod, workload.shapes()))
    overhead = 40e-6 * len(workload.layers)
    return overhead + workload.step_flops() / 150e9 + 1.5e-9 * (weights + activations)
