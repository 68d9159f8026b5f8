"""A fit with every kind of state, for tests to break off. As a script it has a checkpoint."""

import os
import signal
import sys
import time

import numpy as np
from own_layers import labelled

import gdeep

TRAIN, VALIDATION = labelled(83), labelled(20, seed=1)
STEPS_AN_EPOCH = 6


def new_model(dtype="float32", units=8, seed=0):
    layers = [gdeep.Standardize(), gdeep.Dense(units), gdeep.BatchNorm(), gdeep.ReLU()]
    layers += [gdeep.Dropout(0.2), gdeep.Dense(5), gdeep.Dense(3)]
    model = gdeep.Sequential(layers, 6, seed, dtype)
    model.freeze([5])
    return model


def new_trainer(model=None, optimizer=None, **options):
    optimizer = optimizer or gdeep.Adam(gdeep.Warmup(0.02, 10))
    return gdeep.Trainer(model or new_model(), optimizer, **{"batch_size": 16, **options})


def fit(trainer, data=TRAIN, **options):
    return trainer.fit(
        data, **{"epochs": 3, "validation": VALIDATION, "progress": False, **options}
    )


def outcome(trainer):
    history = [[*record.values()] for record in trainer.history]
    return [*trainer.model.get_weights(), trainer.model.predict(TRAIN.x), history, trainer.steps]


def noisy(x, y, rng):
    return x + rng.normal(0, 0.1, x.shape), y


def main(folder, dtype, epochs, pause, send="", at_step="-1"):
    """The last rank sends itself a signal at a step. Batches make every step a place to save."""
    world = gdeep.world()

    def rate(step):
        if step == int(at_step) and world.rank == world.size - 1:
            os.kill(os.getpid(), getattr(signal, send))
        time.sleep(float(pause))
        return 0.02 / (1 + step / 50)

    def announce(trainer, record):
        print("training", flush=True)

    trainer = new_trainer(new_model(dtype), gdeep.Adam(rate))
    fit(
        trainer,
        gdeep.batches(TRAIN, 16, transform=noisy),
        epochs=int(epochs),
        callbacks=[announce, gdeep.EarlyStopping(patience=1000)],
        checkpoint=f"{folder}/run.pkl",
        checkpoint_seconds=None if send else 0,
    )
    np.savez(f"{folder}/outcome-{world.rank}.npz", *outcome(trainer))


if __name__ == "__main__":
    with gdeep.plain_errors():
        main(*sys.argv[1:])
