"""Trainings whose results must not depend on the number of ranks. Each rank saves its own."""

import pickle
import signal
import sys
from functools import partial
from pathlib import Path

import numpy as np
from own_layers import IMAGE, every_layer, labelled, mlp

import gdeep


def fit(model, optimizer, data, epochs, batch_size, frozen=(), **options):
    model.freeze(frozen)
    trainer = gdeep.Trainer(model, optimizer, batch_size=batch_size, seed=5, **options)
    history = trainer.fit(data, epochs=epochs, validation=data, progress=False)
    few = trainer.evaluate(gdeep.Dataset(data.x[:2], data.y[:2]))  # fewer rows than ranks
    scores = [[*record.values()] for record in history], [*few.scores().values()]
    return [*model.get_weights(), model.predict(data.x), *scores]


def own_rows(data):
    """Rank 0 of several has none, and the others ever more."""
    world = gdeep.world()
    edges = [len(data) * max(rank - 1, 0) ** 2 // max(world.size - 1, 1) ** 2 for rank in range(9)]
    mine = slice(edges[world.rank], edges[world.rank + 1]) if world.size > 1 else slice(None)
    return data.x[mine], data.y[mine]


def own_loop(dtype, steps):
    model, data = every_layer(dtype), labelled(11, IMAGE)
    trainer = gdeep.Trainer(model, gdeep.Momentum(0.05))
    trainer.standardize(data)
    losses = [trainer.step(*own_rows(data)) for _ in range(steps)]
    return [*model.get_weights(), losses]


def stopped_by_the_last_rank(is_ctrl_c):
    world, model = gdeep.world(), mlp("float64")

    def stop(trainer, record):
        is_time = record["epoch"] == 2 and world.rank == world.size - 1
        return signal.raise_signal(signal.SIGINT) if is_time and is_ctrl_c else is_time

    trainer = gdeep.Trainer(model, gdeep.Momentum(0.05), batch_size=16)
    try:
        trainer.fit(labelled(33), epochs=5, callbacks=[stop], progress=False)
    except KeyboardInterrupt:
        assert is_ctrl_c
    assert trainer.epochs == 2
    return model.get_weights()


def after_errors(folder):
    """What one rank alone can see is an error on all of them, and training can go on."""
    world, data = gdeep.world(), labelled(16)
    model = gdeep.Sequential([gdeep.Dense(1)], 6, dtype="float64")
    trainer = gdeep.Trainer(model, gdeep.Momentum(0.05), loss=gdeep.MeanSquaredError())
    x, y = own_rows(data)
    on_disk = np.memmap(folder / f"{world.size}-{world.rank}.x", float, "w+", shape=(16, 6))
    on_disk[9] = np.nan

    def on_last(bad, good):
        return bad if world.rank == world.size - 1 else good

    for call, kind, message in [
        (lambda: trainer.step(on_last(x * np.nan, x), y), gdeep.InputError, "NaN"),
        (lambda: trainer.step(on_last(x[:, :5], x), y), gdeep.InputError, "shape"),
        (lambda: trainer.step(x, on_last(y[1:], y)), gdeep.InputError, "one target"),
        (lambda: trainer.step(x[:0], y[:0]), gdeep.InputError, "no rows"),
        (lambda: trainer.fit(data, epochs=on_last(-1, 1)), gdeep.InputError, "epochs"),
        (lambda: trainer.fit(gdeep.Dataset(on_disk, data.y)), gdeep.InputError, "row 9"),
        (lambda: trainer.evaluate(gdeep.Dataset(on_disk, data.y)), gdeep.InputError, "row 9"),
        (lambda: trainer.step(on_last(x * 1e200, x), y), gdeep.DivergedError, "step 8"),
    ]:
        try:
            call()
        except kind as error:
            assert message in str(error), error
        else:
            raise AssertionError(f"no error about {message}")
        trainer.step(x, y)
    return model.get_weights()


def run_cases(folder):
    """By name, a list of arrays. Each fit takes 30 steps, and has last batches of one row."""
    flat = partial(fit, data=labelled(27), epochs=10, batch_size=13)
    weighted = gdeep.CrossEntropy(0.1, [1, 5, 0.2])
    regression = gdeep.Sequential([gdeep.Dense(1)], 6, dtype="float64")
    signal.signal(signal.SIGINT, signal.default_int_handler)  # off in a background job
    return {
        "dropout": flat(mlp("float64", 0.3), gdeep.Momentum(0.05)),
        "clipping": flat(mlp("float64", 0.3), gdeep.Adam(0.01), clip_norm=0.3, loss=weighted),
        "pieces": flat(mlp("float64", 0.3), gdeep.Momentum(0.05), piece_size=2),
        "frozen": flat(mlp("float64", 0.3), gdeep.Momentum(0.05), frozen=[0]),
        "regression": flat(regression, gdeep.Momentum(0.05), loss=gdeep.MeanSquaredError()),
        "every layer": flat(every_layer("float64"), gdeep.Momentum(0.01), data=labelled(27, IMAGE)),
        "own loop": own_loop("float64", 30),
        "float32": own_loop("float32", 1),
        "callback": stopped_by_the_last_rank(is_ctrl_c=False),
        "ctrl-c": stopped_by_the_last_rank(is_ctrl_c=True),
        "errors": after_errors(folder),
    }


if __name__ == "__main__":
    folder, world = Path(sys.argv[1]), gdeep.world()
    (folder / f"{world.size}-{world.rank}.pkl").write_bytes(pickle.dumps(run_cases(folder)))
