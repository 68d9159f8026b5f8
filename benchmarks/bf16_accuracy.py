"""The test accuracy of `wide` on MNIST after five epochs, in float32 and in bf16, by seed."""

from statistics import mean

import gdeep
from benchmarks.workloads import IMAGE_SHAPE, WORKLOADS

EPOCHS, SEEDS = 5, range(3)


def accuracy(precision: str, seed: int, train: gdeep.Dataset, test: gdeep.Dataset) -> float:
    wide = WORKLOADS["wide"]
    layers = [getattr(gdeep, name)(*settings) for name, *settings in wide.layers]
    model = gdeep.Sequential([gdeep.Rescale(1 / 255), *layers], IMAGE_SHAPE, seed)
    steps = EPOCHS * -(-len(train) // wide.batch_size)
    optimizer = gdeep.Momentum(gdeep.Warmup(gdeep.Cosine(0.2, steps), steps // 10))
    trainer = gdeep.Trainer(
        model, optimizer, batch_size=wide.batch_size, seed=seed, precision=precision
    )
    trainer.fit(train, epochs=EPOCHS, progress=False)
    return 100 * trainer.evaluate(test).accuracy


if __name__ == "__main__":
    data = gdeep.datasets.mnist()
    for precision in ("float32", "bf16"):
        found = [accuracy(precision, seed, *data) for seed in SEEDS]
        print(f"{precision:8}", *(f"{each:.2f}%" for each in found), f" mean {mean(found):.2f}%")
