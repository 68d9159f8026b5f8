"""``precision="bf16"``, against PyTorch's rounding and against float32."""

import numpy as np
import pytest
import torch

import gdeep
import gmat
from gdeep import Conv2D, Dense, Flatten, Tanh
from gmat import backends
from gmat.graph import ops
from gmat.graph.cache import ProgramCache

ROUNDS = "bfloat16" in backends.active().describe()
SIZES = [1, 2, 5, 6, 7, 15, 16, 17, 31, 33, 48, 64, 65, 97, 128, 129, 191, 257, 600]


def rounded(x):
    return (torch.tensor(x).bfloat16() if ROUNDS else torch.tensor(x)).double().numpy()


def multiplied(a, b, flips):
    result = gmat.asarray(np.zeros((len(a), b.shape[1]), np.float32))

    def record(graph):
        graph.allows_bf16 = True
        factors = [
            ops.transposed(graph.constant(m.T, "f4")) if flip else graph.constant(m, "f4")
            for m, flip in zip((a, b), flips, strict=True)
        ]
        ops.assign(graph.stored(result), ops.matmul(*factors))

    ProgramCache(backends.active()).get("test", record).run(1)
    return gmat.to_numpy(result)


def test_a_product_is_the_exact_one_of_its_rounded_factors():
    rng = np.random.default_rng(0)
    for _ in range(40):
        m, k, n = rng.choice(SIZES, 3)
        is_kept = rng.random((m, k)) < rng.choice([0, 0.05, 0.4, 1], (m, 1))
        a, b = rng.standard_normal((m, k), "f4") * is_kept, rng.standard_normal((k, n), "f4")
        found, a, b = multiplied(a, b, rng.random(2) < 0.5), rounded(a), rounded(b)
        assert np.all(abs(found - a @ b) <= 1e-6 * (abs(a) @ abs(b)))


def test_a_step_rounds_its_products_and_nothing_else():
    rng = np.random.default_rng(0)
    x, y = rng.standard_normal((50, 70), "f4"), rng.standard_normal((50, 32), "f4")
    model = gdeep.Sequential([Dense(32)], 70)
    weights, _ = model.get_weights()
    loss = gdeep.MeanSquaredError()
    trainer = gdeep.Trainer(model, gdeep.SGD(1.0), loss=loss, precision="bf16")
    error = rounded(x) @ rounded(weights) - y
    assert trainer.step(x, y) == pytest.approx((error**2).mean(), rel=1e-5)
    new, bias = model.get_weights()
    dy = error / 16
    np.testing.assert_allclose(bias, -dy.mean(axis=0), atol=1e-7)
    # A number on the edge between two roundings may go either way.
    np.testing.assert_allclose(new, weights - rounded(x).T @ rounded(dy) / 50, atol=3e-5)
    np.testing.assert_allclose(model.predict(x), x.astype(float) @ new + bias, atol=1e-5)


def test_a_convolutional_network_trains_nearly_as_in_float32():
    rng = np.random.default_rng(0)
    data = gdeep.Dataset(rng.standard_normal((40, 9, 8, 3), "f4"), rng.integers(0, 4, 40))

    def changes(precision):
        layers = [Conv2D(48, 3), Tanh(), Conv2D(70, 3, padding="same"), Tanh(), Conv2D(5, 2)]
        model = gdeep.Sequential([*layers, Flatten(), Dense(4)], (9, 8, 3))
        before = model.get_weights()
        trainer = gdeep.Trainer(model, gdeep.SGD(0.01), batch_size=23, precision=precision)
        trainer.fit(data, progress=False)
        return [new - old for new, old in zip(model.get_weights(), before, strict=True)]

    for exact, found in zip(changes("float32"), changes("bf16"), strict=True):
        assert abs(found - exact).max() <= 0.03 * abs(exact).max()
        assert np.array_equal(found, exact) != ROUNDS


@pytest.mark.parametrize(
    ("precision", "dtype", "message"),
    [("fp16", "float32", "'float32' or 'bf16'"), ("bf16", "float64", "needs a model of float32")],
)
def test_a_precision_that_cannot_be_had_is_refused(precision, dtype, message):
    model = gdeep.Sequential([Dense(2)], 3, dtype=dtype)
    with pytest.raises(gdeep.InputError, match=message):
        gdeep.Trainer(model, gdeep.SGD(), precision=precision)
