"""``fit`` and ``step``: batches, history, callbacks, data on disk, and how a fit can end."""

import signal

import numpy as np
import pytest
from own_layers import IMAGE, assert_same_weights, every_layer, labelled, mlp

import gdeep
from gdeep import Dataset, Dense, Sequential, Trainer

MSE = gdeep.MeanSquaredError()


class Watch(gdeep.Layer):
    """Shows each training batch to a function."""

    def __init__(self, see):
        self.see = see

    def forward(self, params, x, ctx):
        if ctx.training:
            self.see(x)
        return x, None

    def backward(self, params, saved, dy, ctx):
        return dy, ()


def momentum_trainer(model, **options):
    return Trainer(model, gdeep.Momentum(0.05), **{"batch_size": 16, **options})


def fitted(model, data, epochs=2, **options):
    momentum_trainer(model, **options).fit(data, epochs=epochs, progress=False)
    return model.get_weights()


def test_it_learns_and_keeps_a_history(capsys):
    trainer, held_out = momentum_trainer(mlp(dropout=0.1)), labelled(200, seed=1)
    history = trainer.fit(labelled(500), epochs=6, validation=held_out)
    assert [record["epoch"] for record in history] == [1, 2, 3, 4, 5, 6]
    assert history[-1]["loss"] < history[0]["loss"] / 2
    right = np.mean(trainer.model.classify(held_out.x) == held_out.y)
    assert history[-1]["val_accuracy"] == right > 0.9
    assert trainer.steps == 6 * 32
    output = capsys.readouterr()
    assert not output.out
    assert output.err.count("val_accuracy") == 6


def test_an_epochs_scores_count_each_row_once():
    trainer, data = Trainer(mlp(), gdeep.SGD(lambda _: 0.0), batch_size=16), labelled(35)
    (record,), score = trainer.fit(data, progress=False), trainer.evaluate(data)
    assert record == {"epoch": 1, "loss": pytest.approx(score.loss), "accuracy": score.accuracy}


def test_each_epoch_uses_each_row_once_in_a_new_order():
    def orders(seed):
        batches, x = [], np.arange(35.0)[:, None]
        fitted(Sequential([Watch(batches.append)], 1), Dataset(x, x), loss=MSE, seed=seed)
        assert list(map(len, batches)) == [16, 16, 3] * 2
        return np.concatenate(batches).reshape(2, 35).tolist()

    first, second = orders(0)
    assert sorted(first) == sorted(second) == list(range(35))
    assert first != second
    assert orders(0) == [first, second] != orders(1)


def test_two_fits_are_one_longer_fit():
    data, model = labelled(50), mlp(dropout=0.2)
    trainer = momentum_trainer(model)
    trainer.fit(data, progress=False)
    assert [r["epoch"] for r in trainer.fit(data, epochs=2, progress=False)] == [2, 3]
    assert_same_weights(model.get_weights(), fitted(mlp(dropout=0.2), data, 3))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_dropout_drops_its_share_and_passes_gradients_through_the_same_mask(dtype):
    seen, x = [], np.ones((50, 201))
    model = Sequential([Dense(201), gdeep.Dropout(0.2), Watch(seen.append)], 201, dtype=dtype)
    model.set_weights([np.eye(201), np.zeros(201)])
    assert (model.predict(x) == 1).all()
    trainer = Trainer(model, gdeep.SGD(1), loss=MSE)
    trainer.step(x, -x)
    (dropped,) = seen
    assert set(dropped.ravel()) == {0, 1.25}
    assert np.mean(dropped == 0) == pytest.approx(0.2, abs=0.015)
    gradient = (2 * (dropped + 1) / x.size * dropped).sum(axis=0)
    np.testing.assert_allclose(model.get_weights()[1], -gradient, rtol=1e-5)
    trainer.step(x, -x)
    assert np.mean((seen[1] == 0) & (dropped == 0)) == pytest.approx(0.04, abs=0.01)


def test_pieces_give_the_same_result_with_dropout():
    whole, in_pieces = (fitted(mlp("float64", 0.3), labelled(50), piece_size=p) for p in (None, 5))
    assert_same_weights(in_pieces, whole, 1e-12)


def test_pieces_are_refused_with_batch_norm_unless_it_is_frozen():
    model = Sequential([Dense(3), gdeep.BatchNorm()], 6)
    with pytest.raises(gdeep.InputError, match=r"layer 1 \(BatchNorm\).*piece_size"):
        momentum_trainer(model, piece_size=4)
    model.freeze([1])
    before = model.get_weights()
    assert_same_weights(fitted(model, labelled(20), piece_size=4)[2:], before[2:])


def test_freezing_takes_effect_between_steps():
    model, data = mlp(), labelled(16)
    trainer = momentum_trainer(model)
    for frozen, still in [
        ([], []),
        ([0], [0, 1]),
        ([-2], [2, 3]),
        ([0, 3], [0, 1, 2, 3]),
        ([], []),
    ]:
        model.freeze(frozen)
        before = model.get_weights()
        trainer.step(data.x, data.y)
        assert [i for i, w in enumerate(model.get_weights()) if (w == before[i]).all()] == still


def test_a_last_batch_of_one_row_leaves_every_layer_finite():
    assert all(np.isfinite(w).all() for w in fitted(every_layer(), labelled(17, IMAGE)))


@pytest.mark.parametrize("dtype", ["float64", "int64"])
def test_standardize_keeps_a_timestamp_and_a_constant_column(dtype, tmp_path):
    seconds = np.random.default_rng(0).integers(60, size=200)  # float32 has steps of 128 here
    x = np.column_stack([1_700_000_000 + seconds, np.full(200, 7.1)]).astype(dtype)
    model = Sequential([gdeep.Standardize(), Dense(1)], 2)
    trainer = momentum_trainer(model, loss=MSE)
    with pytest.raises(gdeep.InputError, match="Standardize is not fitted"):
        trainer.step(x, seconds)
    model.predict(x)
    trainer.fit(Dataset(x, seconds), epochs=20, progress=False)
    gdeep.save(model, tmp_path / "model.pkl")
    for each in (model, gdeep.load(tmp_path / "model.pkl")):
        np.testing.assert_allclose(each.predict(x)[:, 0], seconds, atol=0.01)
    trainer.fit(Dataset(x[:9], seconds[:9]), progress=False)  # only the first fit measures
    np.testing.assert_allclose(model.layers[0].mean, x.mean(axis=0), rtol=1e-14)
    np.testing.assert_allclose(model.layers[0].deviation, [seconds.std(), 1])


def test_standardize_measures_each_channel_of_many_images():
    x = np.random.default_rng(0).integers(0, [256, 9], (700, 40, 40, 2), np.uint8)
    model = Sequential([gdeep.Standardize(), gdeep.GlobalAvgPool2D()], x.shape[1:])
    momentum_trainer(model).standardize(Dataset(x, np.zeros(700)))
    np.testing.assert_allclose(model.layers[0].mean, x.mean(axis=(0, 1, 2)))
    np.testing.assert_allclose(model.layers[0].deviation, x.std(axis=(0, 1, 2)))


@pytest.fixture(params=["memmap", "hdf5"])
def on_disk(request, tmp_path):
    """A function that puts a named array on disk."""
    if request.param == "memmap":

        def store(name, array):
            np.save(tmp_path / name, array)
            return np.load(tmp_path / f"{name}.npy", mmap_mode="r")

        yield store
    else:
        with pytest.importorskip("h5py").File(tmp_path / "data.h5", "w") as file:
            yield lambda name, array: file.create_dataset(name, data=array)


def test_data_on_disk_gives_what_data_in_memory_does(on_disk):
    def results(data):
        train, test = data.split(0.75, seed=3)
        model = Sequential([gdeep.Standardize(), *mlp(dropout=0.2).layers], 6)
        trainer = momentum_trainer(model)
        trainer.fit(train, epochs=2, validation=test, progress=False)
        trainer.step(data.x[:5], data.y[:5])
        return [*model.get_weights(), model.predict(test.x), trainer.evaluate(data).confusion]

    data = labelled(203)
    stored = Dataset(on_disk("x", data.x), on_disk("y", data.y))
    for other in (stored, Dataset(stored.x, data.y), Dataset(data.x, stored.y)):
        assert_same_weights(results(other), results(data), 1e-6)


@pytest.mark.parametrize("name", ["x", "y"])
def test_a_bad_row_on_disk_is_named(on_disk, name):
    arrays = {"x": labelled(99).x, "y": np.zeros(99)}
    arrays[name][77] = np.nan
    data, trainer = Dataset(*(on_disk(*item) for item in arrays.items())), momentum_trainer(mlp())
    for call in (trainer.fit, trainer.evaluate):
        with pytest.raises(gdeep.InputError, match=f"row 77 of {name}"):
            call(data)


def test_large_data_on_disk_is_read_a_part_at_a_time():
    class Generated:
        shape, dtype, longest = (12_000, 1024), np.dtype("float32"), 0

        def __len__(self):
            return self.shape[0]

        def __getitem__(self, key):
            rows = np.arange(len(self))[key]
            self.longest = max(self.longest, len(rows))
            return (rows[:, None] % 3 == np.arange(1024) % 3).astype(self.dtype) / 8

    data = Dataset(Generated(), np.arange(12_000) % 3)
    trainer = momentum_trainer(Sequential([Dense(3)], 1024), batch_size=128)
    assert trainer.fit(data, validation=data, progress=False)[0]["val_accuracy"] == 1
    assert data.x.longest <= len(data) / 2


def test_split_gives_each_row_to_one_part():
    data = Dataset(np.arange(10), -np.arange(10))
    first, rest = data.split(0.3, seed=1)
    assert (len(first), sorted([*first.x, *rest.x])) == (3, list(range(10)))
    assert (rest.x == -rest.y).all()
    assert list(data.split(0.3, 1)[0].x) == list(first.x) != list(data.split(0.3, 2)[0].x)


def test_only_true_from_a_callback_stops_the_fit(tmp_path):
    with (tmp_path / "log").open("w") as log:
        callbacks = [lambda _, r: r["epoch"] == 3, lambda _, r: log.write(f"{r['epoch']} ")]
        momentum_trainer(mlp()).fit(labelled(20), epochs=9, callbacks=callbacks, progress=False)
    assert (tmp_path / "log").read_text() == "1 2 3 "


@pytest.mark.parametrize(
    ("monitor", "values", "options", "epochs", "best"),
    [
        ("my_loss", [3, 2, 2.5, 1, 1.5, 1, 0], {}, 6, 4),
        ("val_mae", [3, 2, np.nan, 4, 0], {}, 4, 2),
        ("auc", [1, 2, 2.05, 2.08, 9], {"min_delta": 0.1}, 4, 2),
        ("cost", [2, 1, 3], {"mode": "min"}, 3, 2),
        ("auc", [2, 1, 1, 9], {"restore_best": False}, 3, 3),
    ],
)
def test_early_stopping(monitor, values, options, epochs, best):
    model, data = mlp(), labelled(20)
    callbacks = [
        lambda _, record: record.update({monitor: values[record["epoch"] - 1]}),
        gdeep.EarlyStopping(monitor, patience=2, **options),
    ]
    history = momentum_trainer(model).fit(data, epochs=len(values), callbacks=callbacks)
    assert len(history) == epochs
    assert_same_weights(model.get_weights(), fitted(mlp(), data, best))


@pytest.mark.parametrize("at_step", [0, 5, 11])
def test_ctrl_c_stops_between_steps_and_the_fit_can_go_on(at_step):
    pending = [at_step]

    def rate(step):
        if step in pending:
            pending.clear()
            signal.raise_signal(signal.SIGINT)
        return 0.05

    model, data = mlp(dropout=0.2), labelled(50)
    trainer = Trainer(model, gdeep.Momentum(rate), batch_size=16)
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)  # off in a background job
    try:
        with pytest.raises(KeyboardInterrupt):
            trainer.fit(data, epochs=4, progress=False)
        assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    finally:
        signal.signal(signal.SIGINT, previous)
    assert at_step < trainer.steps <= 12
    trainer.fit(data, epochs=4 - trainer.epochs, progress=False)
    assert_same_weights(model.get_weights(), fitted(mlp(dropout=0.2), data, 4))


@pytest.mark.parametrize("options", [{}, {"piece_size": 8}, {"clip_norm": 1.0}])
def test_divergence_names_the_step_and_keeps_the_weights_before_it(options):
    def trainer():
        model = Sequential([Dense(1)], 6)
        return Trainer(model, gdeep.Momentum(0.05), loss=MSE, batch_size=1, **options)

    seen, data = [], labelled(30)
    data.x[13] = 1e30
    fitted(
        Sequential([Watch(seen.append)], 1), Dataset(*[np.c_[:30]] * 2), 1, loss=MSE, batch_size=1
    )
    order = np.ravel(seen).astype(int).tolist()
    good, diverging, careful = order[: order.index(13)], trainer(), trainer()
    with pytest.raises(gdeep.DivergedError, match=f"at step {len(good) + 1}:"):
        diverging.fit(data, progress=False)
    assert diverging.steps == len(good) > 2
    for row in good:
        careful.step(data.x[[row]], data.y[[row]])
    for each in (diverging, careful):  # the momentum is whole too
        each.step(data.x[:2], data.y[:2])
    assert_same_weights(diverging.model.get_weights(), careful.model.get_weights(), 1e-6)


def test_a_diverged_step_leaves_the_running_statistics():
    model, data = Sequential([gdeep.BatchNorm(), Dense(1)], 6), labelled(8)
    before = model.get_weights()
    with pytest.raises(gdeep.DivergedError, match="at step 1:"):
        momentum_trainer(model, loss=MSE).step(data.x, np.full(8, 1e30))
    assert_same_weights(model.get_weights(), before)


def test_weights_that_are_not_finite_end_the_fit_and_are_never_saved(tmp_path):
    trainer = Trainer(Sequential([Dense(1)], 6), gdeep.SGD(1e30), loss=MSE)
    gdeep.save(trainer.model, tmp_path / "model.pkl")
    with pytest.raises(gdeep.DivergedError, match="by step 1: an update left weights"):
        trainer.fit(Dataset(labelled(8).x, np.full(8, 1e15)), progress=False)
    with pytest.raises(gdeep.DivergedError, match="not finite"):
        gdeep.save(trainer.model, tmp_path / "model.pkl")
    untrained = Sequential([Dense(1)], 6).get_weights()
    assert_same_weights(gdeep.load(tmp_path / "model.pkl").get_weights(), untrained)
