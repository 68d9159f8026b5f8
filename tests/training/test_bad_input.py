"""Bad data and settings name their cause and change nothing."""

import numpy as np
import pytest
from own_layers import assert_same_weights, labelled, mlp

import gdeep
from gdeep import Dataset, Dense, InputError, Sequential, Trainer

X, Y = labelled(20).x, labelled(20).y
CE, BCE, MSE = gdeep.CrossEntropy(), gdeep.BinaryCrossEntropy(), gdeep.MeanSquaredError()


def spoilt(array, value):
    array = array.astype(np.result_type(array, np.array(value)))
    array[7] = value
    return array


BAD_DATA = [
    (CE, X[:, :5], Y, r"\(rows, 6\) but got \(20, 5\)"),
    (CE, X[..., None], Y, r"but got \(20, 6, 1\)"),
    (CE, X, Y[:19], "20 rows but y has 19"),
    (CE, X[:0], Y[:0], "no rows"),
    (CE, spoilt(X, np.nan), Y, "row 7 of x holds NaN"),
    (CE, spoilt(X, -np.inf).astype(np.float16), Y, "row 7 of x holds NaN, infinity"),
    (CE, spoilt(X, 1e39), Y, "row 7 of x .* too large"),
    (CE, spoilt(X, None), Y, "row 7 of x holds NaN"),
    (CE, np.ma.masked_less(X, 0), Y, "masked"),
    (CE, X + 1j, Y, "real numbers"),
    (CE, [[1, 2], [3]], [0, 1], "array of numbers"),
    (CE, X, None, "y must be an array"),
    (CE, X, Y.astype(str), "real numbers"),
    (CE, X, spoilt(Y, 3), "row 7 of y has the label 3.*0 to 2"),
    (CE, X, spoilt(Y, -1), "label -1"),
    (CE, X, spoilt(Y, 2**32), "label 4294967296"),
    (CE, X, spoilt(Y, 1 + 1e-9), "whole numbers"),
    (CE, X, spoilt(Y, np.nan), "row 7 of y holds NaN"),
    (CE, X, np.eye(4)[Y], "3 probabilities"),
    (CE, X, spoilt(np.eye(3)[Y], 1), "row 7 of y must be probabilities"),
    (BCE, X, spoilt(np.eye(3)[Y], 2), "row 7 of y is out of"),
    (BCE, X, Y, r"shape \(3,\)"),
    (MSE, X, Y, r"shape \(3,\).*\(20,\)"),
    (MSE, X, Y[:, None], r"shape \(3,\).*\(20, 1\)"),
    (MSE, X, spoilt(X[:, :3], 1e39), "row 7 of y .* too large"),
]


@pytest.mark.parametrize(("loss", "x", "y", "message"), BAD_DATA, ids=[c[-1] for c in BAD_DATA])
def test_bad_data(loss, x, y, message):
    model, good = Sequential([Dense(3)], 6), Dataset(X, np.eye(3)[Y])
    before, trainer = model.get_weights(), Trainer(model, gdeep.SGD(), loss=loss, batch_size=2)
    for call in (
        lambda: trainer.fit(Dataset(x, y)),
        lambda: trainer.fit(good, validation=Dataset(x, y)),
        lambda: trainer.step(x, y),
        lambda: trainer.evaluate(Dataset(x, y)),
        lambda: model.value_and_grad(x, y, loss),
    ):
        with pytest.raises(InputError, match=message):
            call()
    assert_same_weights(model.get_weights(), before)
    assert trainer.steps == 0


def test_bad_validation_data_on_disk_is_named_and_costs_no_epoch(tmp_path):
    np.save(tmp_path / "x.npy", spoilt(X, np.nan))
    validation = Dataset(np.load(tmp_path / "x.npy", mmap_mode="r"), Y)
    trainer, plain = Trainer(mlp(), gdeep.SGD()), Trainer(mlp(), gdeep.SGD())
    with pytest.raises(InputError, match="in the validation data, row 7 of x"):
        trainer.fit(Dataset(X, Y), validation=validation)
    assert trainer.history == plain.fit(Dataset(X, Y))
    assert trainer.model.metadata == plain.model.metadata


def test_a_validation_row_that_overflows_is_named():
    model = Sequential([gdeep.Activation(lambda x: x * x), Dense(3)], 6)
    with pytest.raises(gdeep.DivergedError, match=r"in the validation data, .* row 7 of x"):
        Trainer(model, gdeep.SGD()).fit(Dataset(X, Y), validation=Dataset(spoilt(X, 1e30), Y))


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda ctx: ctx.new_state.update(cuont=np.ones(1)), r"keys \['count'\].*'cuont'"),
        (lambda ctx: ctx.state.update(count=np.ones(1)), "set ctx.new_state"),
        (lambda ctx: setattr(ctx, "state", {"count": np.ones(1)}), "set ctx.new_state"),
    ],
)
def test_state_that_a_layer_would_lose(mistake, message):
    class Counting(gdeep.Layer):
        def init(self, shape, rng):
            return {}, {"count": np.zeros(1)}

        def forward(self, params, x, ctx):
            mistake(ctx)
            return x, None

        def backward(self, params, saved, dy, ctx):
            return dy, {}

    with pytest.raises(InputError, match=message):
        Trainer(Sequential([Counting(), Dense(3)], 6), gdeep.SGD()).step(X, Y)


def test_bad_data_does_not_fit_standardize():
    model = Sequential([gdeep.Standardize(), Dense(3)], 6)
    with pytest.raises(InputError, match="label 3"):
        Trainer(model, gdeep.SGD()).fit(Dataset(X, spoilt(Y, 3)))
    assert model.layers[0].mean is None


@pytest.mark.parametrize(
    ("layers", "loss", "message"),
    [
        ([Dense(1)], CE, "single output use BinaryCrossEntropy"),
        ([Dense(1), gdeep.Softmax()], CE, "single output"),
        ([Dense(3)], gdeep.CrossEntropy(class_weights=[1, 2]), "needs 3 numbers"),
        ([Dense(3)], gdeep.BinaryCrossEntropy(positive_weight=[1, 2]), "positive_weight"),
        ([Dense(3)], "mse", "loss must be"),
        ([Dense(2), gdeep.Softmax()], BCE, r"layer 1 \(Softmax\) for logits"),
        ([Dense(1), gdeep.Sigmoid(), gdeep.Flatten()], BCE, r"layer 1 \(Sigmoid\) for logits"),
        ([Dense(2), gdeep.Softmax(), gdeep.Dropout(0.1)], CE, r"layer 1 \(Softmax\) for logits"),
    ],
)
def test_a_loss_that_does_not_fit_the_model(layers, loss, message):
    with pytest.raises(InputError, match=message):
        Trainer(Sequential(layers, 6), gdeep.SGD(), loss=loss)


def fit(optimizer=None, data=None, **options):
    Trainer(mlp(), optimizer or gdeep.SGD()).fit(data or Dataset(X, Y), progress=False, **options)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: gdeep.SGD(-1), "SGD lr"),
        (lambda: gdeep.SGD(np.nan), "SGD lr"),
        (lambda: gdeep.SGD("0.1"), "SGD lr"),
        (lambda: gdeep.AdamW(weight_decay=-1), "weight_decay"),
        (lambda: gdeep.Momentum(0.1, 1), "momentum"),
        (lambda: gdeep.Adam(betas=0.9), "betas"),
        (lambda: gdeep.Adam(betas=(0.9, 1)), "betas"),
        (lambda: gdeep.AdaGrad(eps=0), "eps"),
        (lambda: gdeep.RMSProp(alpha=1), "alpha"),
        (lambda: gdeep.Cosine(0.1, 0), "Cosine steps"),
        (lambda: gdeep.StepDecay(0.1, 5, 2), "factor"),
        (lambda: gdeep.Warmup(0.1, -1), "Warmup steps"),
        (lambda: gdeep.CrossEntropy(1.5), "label_smoothing"),
        (lambda: gdeep.CrossEntropy(class_weights=[1, -1]), "class_weights"),
        (lambda: gdeep.CrossEntropy(class_weights={0: 1, 1: 2}), "not a dict"),
        (lambda: gdeep.CrossEntropy(class_weights=2.0), "a weight for each class"),
        (lambda: gdeep.EarlyStopping(patience=-1), "patience"),
        (lambda: Trainer(mlp(), gdeep.SGD), "optimizer"),
        (lambda: Trainer(mlp(), gdeep.SGD(), batch_size=0), "batch_size"),
        (lambda: Trainer(mlp(), gdeep.SGD(), seed=0.5), "seed"),
        (lambda: Trainer(mlp(), gdeep.SGD(), clip_norm=0), "clip_norm"),
        (lambda: Trainer(mlp(), gdeep.SGD(), piece_size=0), "piece_size"),
        (lambda: Dataset(X, Y).split(1), "fraction"),
        (lambda: Dataset(X, Y).split(0.01), "one part empty"),
        (lambda: fit(epochs=-1), "epochs"),
        (lambda: fit(data=(X, Y)), "Dataset"),
        (lambda: fit(validation=(X, Y)), r"^validation must .* pass Dataset\(x, y\)"),
        (lambda: fit(checkpoint=True), "must be a path"),
        (lambda: fit(checkpoint_seconds=5), "needs a checkpoint"),
        (lambda: fit(time_limit="1h"), "time_limit"),
        (lambda: fit(callbacks=print), "callbacks"),
        (lambda: fit(callbacks=[gdeep.EarlyStopping()]), "pass validation data"),
        (lambda: fit(gdeep.SGD(lambda step: -0.1)), "learning rate .* step 0"),
    ],
)
def test_bad_setting(make, message):
    with pytest.raises(InputError, match=message):
        make()
