"""Users' NumPy layers, and the gradient checker."""

import numpy as np
import pytest
from own_layers import Affine, Centre, Jitter, assert_same_weights, labelled, swish

import gdeep
from gdeep import Dense, Sequential


@pytest.mark.parametrize(
    "layer",
    [
        Affine(4, "dict"),
        Centre(),
        Jitter(),
        gdeep.Dropout(0.5),
        gdeep.Activation(swish),
        gdeep.Residual([Dense(5), gdeep.BatchNorm()]),
    ],
    ids=lambda layer: type(layer).__name__,
)
def test_a_right_layer_passes_the_check(layer):
    assert 0 < gdeep.check_gradients(layer, 5) < 1e-5


class Spoilt(gdeep.Layer):
    """``Affine``, with what its ``backward`` returns passed through ``spoil``."""

    def __init__(self, spoil):
        self.spoil, self.right = spoil, Affine(20)

    def output_shape(self, shape):
        return (20,)

    def init(self, shape, rng):
        return self.right.init(shape, rng)

    def forward(self, params, x, ctx):
        return self.right.forward(params, x, ctx)

    def backward(self, params, saved, dy, ctx):
        dx, (dw, db) = self.right.backward(params, saved, dy, ctx)
        return self.spoil(dx, dw, db)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda dx, dw, db: (dx * 1.001, (dw, db)), "dx"),
        (lambda dx, dw, db: (dx * np.nan, (dw, db)), "dx"),
        (lambda dx, dw, db: (dx, (dw.T, db)), "parameter 0"),
        (lambda dx, dw, db: (dx, (dw + (np.arange(400) == 77).reshape(20, 20), db)), "parameter 0"),
        (lambda dx, dw, db: (dx, (dw, db / len(dx))), "parameter 1"),
    ],
)
def test_a_wrong_layer_fails_the_check(spoil, message):
    with pytest.raises(gdeep.GradientError, match=f"Spoilt.backward has .*{message}"):
        gdeep.check_gradients(Spoilt(spoil), 20)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda dx, dw, db: dx, r"\(dx, grads\)"),
        (lambda dx, dw, db: (dx[0], (dw, db)), "dx of shapes"),
        (lambda dx, dw, db: (dx, (dw, db.sum())), "grads of shapes"),
        (lambda dx, dw, db: (dx, (dw,)), "grads of shapes"),
        (lambda dx, dw, db: (dx, dw), "tuple, list or dict"),
    ],
)
def test_a_wrong_result_names_the_layer_and_changes_no_weight(spoil, message):
    # The later layers' gradients are ready long before the first layer's backward is called.
    layers = [Spoilt(spoil), Dense(5), Dense(5), Dense(5), Dense(5), Dense(3)]
    model, data = Sequential(layers, 6), labelled(8)
    before, trainer = model.get_weights(), gdeep.Trainer(model, gdeep.Momentum(0.1))
    with pytest.raises(gdeep.InputError, match=rf"layer 0 \(Spoilt\).*{message}"):
        trainer.step(data.x, data.y)
    assert_same_weights(model.get_weights(), before)
    assert trainer.steps == 0


def test_fit_goes_on_from_the_step_where_a_layer_raised():
    def trained(failing_call):
        calls = []

        def spoil(dx, dw, db):
            calls.append(None)
            return dx, (dw, db * (1 / (len(calls) != failing_call)))

        model = Sequential([Spoilt(spoil), Dense(5), Dense(5), Dense(3)], 6)
        trainer = gdeep.Trainer(model, gdeep.Momentum(0.01), batch_size=4)
        if failing_call:
            with pytest.raises(ZeroDivisionError, match=r"in layer 0 \(Spoilt\)"):
                trainer.fit(labelled(40), progress=False)
            assert trainer.steps == failing_call - 1
        trainer.fit(labelled(40), progress=False)
        return model.get_weights()

    assert_same_weights(trained(7), trained(None))


def test_a_layer_may_change_its_input_but_not_its_weights():
    class InPlace(Jitter):
        def forward(self, params, x, ctx):
            with pytest.raises(ValueError, match="read-only"):
                params[0][...] = 0
            x *= 2
            return x, None

    x = np.ones((2, 3), np.float32)
    assert (Sequential([gdeep.Residual([InPlace()])], 3).predict(x) == 3).all()
    assert (x == 1).all()


def test_random_numbers_are_uniform_and_new_at_each_draw_step_and_layer():
    draws = []

    class Drawing(gdeep.Layer):
        def forward(self, params, x, ctx):
            draws.extend(ctx.uniform((len(x), 500)).ravel() for _ in range(2))
            return x, None

        def backward(self, params, saved, dy, ctx):
            return dy, ()

    model = Sequential([Drawing(), Dense(3), Drawing()], 6)
    gdeep.Trainer(model, gdeep.SGD(), batch_size=20).fit(labelled(40), progress=False)
    assert np.min(draws) >= 0 and np.max(draws) < 1
    np.testing.assert_allclose(np.mean(draws, axis=1), 0.5, atol=0.015)
    np.testing.assert_allclose(np.corrcoef(draws), np.eye(8), atol=0.05)


def test_loading_asks_for_the_class(tmp_path):
    gdeep.save(Sequential([gdeep.Residual([Centre(0.5)])], 2), tmp_path / "model.pkl")
    with pytest.raises(gdeep.ModelFileError, match=r"layers=\[Centre\]"):
        gdeep.load(tmp_path / "model.pkl")
    assert gdeep.load(tmp_path / "model.pkl", [Centre]).layers[0].layers[0].momentum == 0.5


def test_a_built_in_layer_may_be_given_other_first_weights(tmp_path):
    class HeDense(Dense):
        def init(self, shape, rng):
            return (rng.normal(0, (2 / shape[0]) ** 0.5, (shape[0], self.units)), np.ones(3)), ()

    model = Sequential([HeDense(3)], 2)
    gdeep.save(model, tmp_path / "model.pkl")
    loaded = gdeep.load(tmp_path / "model.pkl", [HeDense])
    assert_same_weights(loaded.get_weights(), model.get_weights())
    assert loaded.predict([[0, 0]]).tolist() == [[1, 1, 1]]
