"""What three ranks must refuse, and what they must do with shards. Any fault is an assertion."""

import sys
from pathlib import Path

import numpy as np
from own_layers import assert_same_weights, labelled, mlp
from resumable import TRAIN, fit, new_model, new_trainer, noisy, outcome

import gdeep
from gdeep import Dataset, InputError, Trainer, World
from gdeep.training import agreement

world = gdeep.world()
IS_ODD = world.rank == 1


def refusal(call):
    try:
        call()
    except InputError as error:
        return str(error)
    raise AssertionError("it was not refused")


def differences_are_refused_by_name():
    def run(model=None, optimizer=None, data=TRAIN, method="fit", epochs=1, **options):
        validation = options.pop("validation", None)
        trainer = Trainer(model or mlp(), optimizer or gdeep.SGD(lambda _: 0.1), **options)
        if method == "fit":
            trainer.fit(data, epochs=epochs, validation=validation, progress=False)
        else:
            trainer.step(data.x, data.y) if method == "step" else trainer.evaluate(data)

    frozen, one_number = mlp(), TRAIN.x.copy()
    frozen.freeze([0])
    one_number[50, 4] += 1e-9
    for name, odd, methods in [
        ("model (", {"model": mlp(dropout=0.5)}, "fit step evaluate"),
        ("model weights", {"model": mlp(seed=1)}, "fit step evaluate"),
        ("frozen layers", {"model": frozen}, "fit step"),
        ("optimizer", {"optimizer": gdeep.Adam()}, "fit step"),
        ("learning rate", {"optimizer": gdeep.SGD(lambda _: 0.2)}, "fit step"),
        ("loss", {"loss": gdeep.CrossEntropy(0.1)}, "fit step evaluate"),
        ("seed", {"seed": 1}, "fit step"),
        ("batch size", {"batch_size": 5}, "fit"),
        ("epochs", {"epochs": 2}, "fit"),
        ("data length", {"data": labelled(9)}, "fit evaluate"),
        ("data content", {"data": Dataset(one_number, TRAIN.y)}, "fit evaluate"),
        ("sharded on rank 1", {"data": Dataset(TRAIN.x, TRAIN.y, sharded=True)}, "fit"),
        ("validation data", {"validation": TRAIN}, "fit"),
    ]:
        for method in methods.split():
            message = refusal(lambda: run(method=method, **(odd if IS_ODD else {})))  # noqa: B023
            assert name in message and "differ" in message, message
    agreement.__version__ += "+other" * IS_ODD
    assert "gdeep version" in refusal(run)
    agreement.__version__ = gdeep.__version__
    run()


def shard(data, edges):
    mine = slice(*edges[world.rank : world.rank + 2])
    return Dataset(data.x[mine], data.y[mine], sharded=True)


class Seen(gdeep.Layer):
    batches = []  # noqa: RUF012

    def forward(self, params, x, ctx):
        self.batches.append(x[:, 0].tolist())
        return x, None

    def backward(self, params, saved, dy, ctx):
        return dy, ()


def shards_train_as_one_process_does_on_the_same_batches(edges):
    numbers = np.arange(83.0)[:, None]
    Seen.batches.clear()
    watcher = Trainer(
        gdeep.Sequential([Seen()], 1), gdeep.SGD(), loss=gdeep.MeanSquaredError(), batch_size=16
    )
    watcher.fit(shard(Dataset(numbers, numbers), edges), epochs=2, progress=False)
    batches = [
        np.concatenate(b).astype(int) for b in zip(*world.allgather(Seen.batches), strict=True)
    ]
    assert list(map(len, batches)) == [16, 16, 16, 16, 16, 3] * 2
    first, second = np.concatenate(batches).reshape(2, 83).tolist()
    assert sorted(first) == sorted(second) == list(range(83)) and first != second

    data = shard(TRAIN, edges)
    fit(sharded := new_trainer(new_model("float64")), data, epochs=2, validation=data)
    alone = new_trainer(new_model("float64"), world=World())
    alone.standardize(TRAIN)
    for rows in batches:
        alone.step(TRAIN.x[rows], TRAIN.y[rows])
    assert_same_weights(sharded.model.get_weights(), alone.model.get_weights(), 1e-7)
    found, expected = sharded.evaluate(data), alone.evaluate(TRAIN)
    assert abs(found.loss - expected.loss) < 1e-7 and (found.confusion == expected.confusion).all()
    assert sharded.model.metadata["provenance"]["data"]["rows"] == 83


def shards_on_disk_and_through_batches_resume(folder):
    data, path = shard(TRAIN, [0, 0, 20, 83]), folder / "run.pkl"
    np.save(folder / f"{world.rank}.npy", data.x)
    mapped = Dataset(np.load(folder / f"{world.rank}.npy", mmap_mode="r"), data.y, sharded=True)
    fit(plain := new_trainer(new_model("float64")), data)
    fit(from_disk := new_trainer(new_model("float64")), mapped)
    assert_same_weights(outcome(from_disk), outcome(plain), 1e-7)

    fit(unbroken := new_trainer(), gdeep.batches(data, 16, transform=noisy))
    for mode in ("process", "thread"):
        try:
            batches = gdeep.batches(mapped, 16, transform=noisy, mode=mode)
            fit(new_trainer(), batches, checkpoint=path, time_limit=0 if IS_ODD else None)
        except gdeep.Interrupted:
            continue
        raise AssertionError("one rank's time limit did not stop all")
    fit(resumed := new_trainer(), batches, checkpoint=path)
    assert_same_weights(outcome(resumed), outcome(unbroken))
    other = gdeep.batches(shard(TRAIN, [0, 9, 20, 83]), 16, transform=noisy)
    assert "83 rows in 3 shards" in refusal(lambda: fit(new_trainer(), other, checkpoint=path))
    for call in (resumed.fit, resumed.evaluate):
        assert "no rows" in refusal(lambda: call(shard(TRAIN, [0] * 4)))  # noqa: B023


def a_loop_over_batches_is_a_fit(folder):
    batches = gdeep.batches(labelled(33), 16, transform=noisy)
    alone, looped = (new_trainer(mlp("float64", 0.2), world=w) for w in (World(), world))
    alone.fit(batches, epochs=2, progress=False)
    for x, y in batches:
        looped.step(x, y)
    looped.save_checkpoint(folder / "loop.pkl")
    looped = new_trainer(mlp("float64", 0.2))
    looped.restore(folder / "loop.pkl")
    for x, y in batches:
        looped.step(x, y)
    assert_same_weights(looped.model.get_weights(), alone.model.get_weights(), 1e-9)


if __name__ == "__main__":
    differences_are_refused_by_name()
    for edges in ([0, 0, 1, 83], [0, 31, 44, 83]):
        shards_train_as_one_process_does_on_the_same_batches(edges)
    shards_on_disk_and_through_batches_resume(Path(sys.argv[1]))
    a_loop_over_batches_is_a_fit(Path(sys.argv[1]))
    Trainer(mlp(), gdeep.SGD()).fit(TRAIN)
