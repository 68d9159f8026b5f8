"""Building, inspecting, copying and predicting."""

import copy
import os
import pickle
import subprocess
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from own_layers import IMAGE, OWN_LAYERS, assert_same_weights, every_layer, labelled, mlp

import gdeep
import gmat
from gdeep import Conv2D, Dense, Flatten, InputError, ReLU, Sequential


def run_python(source):
    result = subprocess.run(
        [sys.executable, "-c", source], capture_output=True, text=True, timeout=120
    )
    assert result.returncode == 0, result.stderr


def mlp_by_numpy(model, x):
    w1, b1, w2, b2 = model.get_weights()
    raised = np.exp(np.maximum(np.asarray(x, float) @ w1 + b1, 0) @ w2 + b2)
    return raised / raised.sum(axis=1, keepdims=True)


def test_shapes_and_summary():
    layers = [Conv2D(4, 3), gdeep.BatchNorm(), gdeep.MaxPool2D(), Flatten(), Dense(100)]
    model = Sequential([*layers, gdeep.Residual([Dense(100)])], (9, 8, 2))
    model.freeze([0])
    assert model.output_shape == (100,)
    shapes = [(3, 3, 2, 4), *[(4,)] * 5, (36, 100), (100,), (100, 100), (100,)]
    assert [w.shape for w in model.get_weights()] == shapes
    assert [" ".join(line.split()) for line in model.summary().splitlines()[1:]] == [
        "input (9, 8, 2)",
        "0 Conv2D frozen (7, 6, 4) 76",
        "1 BatchNorm (7, 6, 4) 8",
        "2 MaxPool2D (3, 3, 4) 0",
        "3 Flatten (36,) 0",
        "4 Dense (100,) 3,700",
        "5 Residual (100,) 0",
        "5.0 Dense (100,) 10,100",
        "total 13,884",
    ]


def test_first_weights_follow_the_seed_and_glorot():
    def weights(seed):
        return Sequential([Dense(200), Dense(200)], 200, seed).get_weights()

    assert_same_weights(weights(1), weights(1))
    first, bias, second, _ = weights(1)
    assert not np.array_equal(first, weights(2)[0])
    assert not np.array_equal(first, second)
    assert first.var() == pytest.approx(1 / 200, rel=0.03)
    assert not bias.any()


def test_results_are_new_arrays():
    model, x = mlp(), labelled(4).x
    output, weights = model.predict(x), model.get_weights()
    before = output.copy()
    model.predict(-x)
    weights[0][...] = 0
    np.testing.assert_array_equal(output, before)
    np.testing.assert_array_equal(model.predict(x), before)


@pytest.mark.parametrize(
    "form",
    [
        *(
            lambda x, t=t: x.astype(t)
            for t in ("u1", "i2", "i8", "u8", "f2", "f8", ">f4", "?", "O")
        ),
        np.ndarray.tolist,
        np.asfortranarray,
        np.ma.masked_array,
        lambda x: np.repeat(x, 2, axis=1)[:, ::2],
        lambda x: np.frombuffer(b"." + x.tobytes(), x.dtype, offset=1).reshape(x.shape),
    ],
)
def test_any_form_of_the_same_numbers_gives_the_same(form):
    x = np.random.default_rng(0).integers(2, size=(9, 6)).astype(np.float32)
    model, y = mlp(), np.arange(9) % 3
    expected = mlp_by_numpy(model, x)
    np.testing.assert_allclose(model.predict(form(x)), expected, atol=1e-6)
    score = gdeep.Trainer(model, gdeep.SGD()).evaluate(gdeep.Dataset(form(x), y))
    assert score.loss == pytest.approx(-np.log(expected[range(9), y]).mean(), 1e-5)


def test_no_rows_give_no_rows():
    model, x = mlp(), np.empty((0, 6))
    shapes = [method(x).shape for method in (model.predict, model.classify, model.jacobian)]
    assert shapes == [(0, 3), (0,), (0, 3, 6)]


@pytest.mark.parametrize("last", [[], [gdeep.Sigmoid()], [gdeep.Sigmoid(), Flatten()]])
def test_one_output_classifies_as_yes_or_no(last):
    model = Sequential([gdeep.Rescale(1), *last], 1)
    assert model.classify([[-3], [-0.1], [0.1], [3]]).tolist() == [0, 0, 1, 1]


def test_predict_takes_many_rows_in_bounded_memory():
    model = Sequential([Dense(2048), ReLU(), Dense(3), gdeep.Softmax()], 6)
    x = labelled(40_001).x  # all its hidden units would take 330 MB
    model.predict(x[:1])  # so that no compiler is measured
    tracemalloc.start()
    output = model.predict(x)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 80e6
    np.testing.assert_allclose(output[::100], mlp_by_numpy(model, x[::100]), atol=1e-5)
    x[39_999, 2] = np.nan
    with pytest.raises(InputError, match="row 39999 of x"):
        model.predict(x)


def test_predict_from_threads_at_once():
    model = Sequential([Dense(300), ReLU(), Dense(3), gdeep.Softmax()], 6)
    batches = [labelled((1, 50, 900)[i % 3], seed=i).x for i in range(120)]
    with ThreadPoolExecutor(4) as pool:
        outputs = list(pool.map(model.predict, batches))
    for x, output in zip(batches, outputs, strict=True):
        np.testing.assert_allclose(output, mlp_by_numpy(model, x), atol=1e-5)


@pytest.mark.skipif(not hasattr(os, "fork") or gmat.backend() == "cuda", reason="needs fork")
def test_predict_after_a_fork():
    run_python("""
import multiprocessing, numpy as np, gdeep
model = gdeep.Sequential([gdeep.Dense(300), gdeep.ReLU(), gdeep.Dense(3), gdeep.Softmax()], 200)
x = np.random.default_rng(0).standard_normal((2000, 200))
expected = model.predict(x)
def work(rows):
    return model.predict(x[:rows])
with multiprocessing.get_context("fork").Pool(2) as pool:
    for output in [*pool.map(work, [2000, 7, 1500, 2000]), work(2000)]:
        np.testing.assert_allclose(output, expected[:len(output)], atol=1e-5)
""")


def test_without_a_launcher_nothing_starts_mpi_or_leaves_a_hook():
    run_python("""
import signal, sys
sys.modules["mpi4py"] = None  # importing it is now an error
hooks = lambda: (sys.excepthook, sys.exit, *map(signal.getsignal, (signal.SIGINT, signal.SIGTERM)))
before = hooks()
import gdeep
model = gdeep.Sequential([gdeep.Dense(2)], 1)
gdeep.Trainer(model, gdeep.SGD()).fit(gdeep.Dataset([[0.0], [1.0]], [0, 1]))
assert hooks() == before
assert "sklearn" not in sys.modules
""")


def through_a_file(model, path):
    gdeep.save(model, path)
    return gdeep.load(path, layers=OWN_LAYERS)


@pytest.mark.parametrize(
    "duplicate",
    [through_a_file, lambda m, _: pickle.loads(pickle.dumps(m)), lambda m, _: copy.deepcopy(m)],
    ids=["file", "pickle", "deepcopy"],
)
@pytest.mark.parametrize(("dtype", "last"), [("float32", None), ("float64", gdeep.LogSoftmax())])
def test_a_duplicate_is_equal_and_its_own(duplicate, dtype, last, tmp_path):
    model, data = every_layer(dtype, last), labelled(10, IMAGE)
    gdeep.Trainer(model, gdeep.Momentum(0.05)).fit(data, progress=False)
    model.freeze([-2])
    twin, output = duplicate(model, tmp_path / "model.pkl"), model.predict(data.x)
    np.testing.assert_array_equal(twin.predict(data.x), output, strict=True)
    assert twin.summary() == model.summary()
    twin.set_weights([w * 0 for w in twin.get_weights()])
    np.testing.assert_array_equal(model.predict(data.x), output)


def test_the_model_of_every_layer_has_every_layer():
    public = (getattr(gdeep, name) for name in gdeep.__all__)
    kinds = {kind for kind in public if isinstance(kind, type) and issubclass(kind, gdeep.Layer)}
    layers = [*every_layer().layers, *every_layer().layers[7].layers, gdeep.LogSoftmax()]
    assert kinds - set(map(type, layers)) == {gdeep.Layer}


def test_a_formula_loads_without_its_function(tmp_path):
    layer = gdeep.Activation(lambda x: gmat.where(x > 0, x**3, 0.1 * x))
    gdeep.save(Sequential([layer], 2), tmp_path / "model.pkl")
    output = gdeep.load(tmp_path / "model.pkl").predict([[-5, 2]])
    np.testing.assert_allclose(output, [[-0.5, 8]], rtol=1e-6)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda w: w[:-1], "4 arrays but got 3"),
        (lambda w: [*w[:3], np.zeros(4)], r"layer 3 \(Dense\), must have shape \(3,\)"),
        (lambda w: [*w[:3], np.full(3, np.nan)], "NaN or infinity"),
        (lambda w: [*w[:3], np.full(3, 1e39)], "NaN or infinity"),
        (lambda w: [*w[:3], ["a", "b", "c"]], "real numbers"),
    ],
)
def test_wrong_weights_change_nothing(change, message):
    model = mlp()
    with pytest.raises(InputError, match=message):
        model.set_weights(change(mlp(seed=1).get_weights()))
    assert_same_weights(model.get_weights(), mlp().get_weights())


@pytest.mark.parametrize(
    ("layers", "shape", "message"),
    [
        ([Conv2D(2, 3), Dense(3)], (7, 7, 1), r"layer 1 \(Dense\).*\(5, 5, 2\); add Flatten"),
        ([ReLU(), Conv2D(2, 5)], (7, 4, 1), r"layer 1 \(Conv2D\).*larger than its image"),
        ([Conv2D(2, 3)], (28, 28), r"layer 0 \(Conv2D\).*one channel"),
        ([gdeep.MaxPool2D(3)], (2, 7, 1), r"layer 0 \(MaxPool2D\).*larger than its image"),
        ([gdeep.GlobalAvgPool2D()], 4, r"layer 0 \(GlobalAvgPool2D\) needs images"),
        ([gdeep.Residual([Dense(3)])], 4, r"layer 0 \(Residual\).*\(4,\).*\(3,\)"),
        ([gdeep.Residual([ReLU(), Dense(3)])], (4, 4), r"layer 0.1 \(Dense\)"),
        ([Dense(3), gdeep.Standardize()], 4, r"layer 1 \(Standardize\).*first"),
        ([gdeep.Standardize([0], [1])], 4, "needs 4 means"),
        ([Dense(3), ReLU], 4, r"write ReLU\(...\)"),
        ([np.tanh], 4, "derive it from gdeep.Layer"),
        ([Dense(10**9)], 784, r"layer 0 \(Dense\).*over 2\*\*31"),
        ([], 4, "list of layers"),
        ([ReLU()], (None, 4), "input_shape"),
        ([ReLU()], (0,), "input_shape"),
    ],
)
def test_a_wrong_model_is_refused_when_built(layers, shape, message):
    with pytest.raises(InputError, match=message):
        Sequential(layers, shape)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Dense(0), "Dense units"),
        (lambda: Dense(2.5), "Dense units"),
        (lambda: gdeep.Dropout(1), "Dropout rate"),
        (lambda: gdeep.Dropout(-0.1), "Dropout rate"),
        (lambda: gdeep.Rescale(np.nan), "Rescale scale"),
        (lambda: Conv2D(2, (1, 2, 3)), "Conv2D kernel"),
        (lambda: Conv2D(2, 3, 0), "Conv2D stride"),
        (lambda: Conv2D(2, 3, padding="full"), "Conv2D padding"),
        (lambda: gdeep.AvgPool2D(0), "AvgPool2D size"),
        (lambda: gdeep.BatchNorm(momentum=2), "momentum"),
        (lambda: gdeep.LayerNorm(0), "eps"),
        (lambda: gdeep.Standardize([0], [0]), "deviation"),
        (lambda: gdeep.Residual(ReLU()), "list of layers"),
        (lambda: gdeep.Activation("relu"), "function of one number"),
        (lambda: gdeep.Activation(lambda x, y: x), "function of one number"),
        (lambda: gdeep.Activation(lambda x: x.clip(0)), "function of one number"),
        (lambda: gdeep.Activation(lambda x: (x, x)), "one number"),
        (lambda: gdeep.Activation(lambda x: x if x > 0 else 0), "gmat.where"),
        (lambda: Sequential([ReLU()], 1, seed=-1), "seed"),
        (lambda: Sequential([ReLU()], 1, dtype="float16"), "dtype"),
        (lambda: mlp().freeze([5]), "index"),
        (lambda: mlp().set_statistics([0] * 6, [1] * 6), "must begin with a Standardize"),
        (lambda: mlp().predict(np.zeros(6)), r"x\[None\]"),
        (lambda: mlp().jacobian(np.zeros((2, 5))), r"\(rows, 6\) but got \(2, 5\)"),
        (lambda: mlp().classify(np.full((2, 6), np.inf)), "row 0 of x"),
        (lambda: mlp().predict(np.full((2, 6), 1e39)), "too large"),
        (lambda: mlp().value_and_grad(np.zeros((2, 6)), [0, 3]), "label 3"),
    ],
)
def test_a_wrong_setting_or_input_is_refused(make, message):
    with pytest.raises(InputError, match=message):
        make()
